import { createServer } from "node:http";
import { createAdapter } from "@socket.io/redis-streams-adapter";
import { Redis } from "ioredis";
import { Server } from "socket.io";
import { speakThrough } from "./speaker.js";

const PACE_MS = Number(process.env.PACE_MS);
const redis = new Redis(process.env.REDIS_URL, { enableAutoPipelining: true });
const server = createServer();
const io = new Server(server, {
  // The stream must hold a whole round, as Threadwire's logs do.
  adapter: createAdapter(redis, { onlyPlaintext: true, readCount: 1000, maxLen: 1_000_000 }),
  connectionStateRecovery: { maxDisconnectionDuration: 600_000 },
  transports: ["websocket"],
  serveClient: false,
});

// Socket.IO would keep each connection's first HTTP request.
io.on("connection", (socket) => {
  socket.conn.request = null;
  const { stream } = socket.handshake.auth;
  if (stream) void socket.join(stream);
});

// Its adapter stores what it sends, so it sends only what Threadwire stores of a token: the message's id and the text.
speakThrough((stream) => {
  const room = io.to(stream);
  const message = `${crypto.randomUUID()}.1`;
  const send = (text) => room.emit("e", message, text);
  return PACE_MS > 0 ? paced(send) : send;
});

/** Sends text at most once in the pace, as Threadwire does. */
function paced(send) {
  let [held, sentAt] = ["", -Infinity];
  const flush = () => {
    send(held);
    [held, sentAt] = ["", performance.now()];
  };
  return (text) => {
    const waits = held !== "";
    held += text;
    const wait = sentAt + PACE_MS - performance.now();
    if (!waits && wait > 0) setTimeout(flush, Math.ceil(wait));
    else if (!waits) flush();
  };
}

server.listen(Number(process.env.PORT), "127.0.0.1");
