import { createServer } from "node:http";
import { createAdapter } from "@socket.io/redis-streams-adapter";
import { Redis } from "ioredis";
import { Server } from "socket.io";
import { eventsOf, speakThrough } from "./speaker.js";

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

const streams = new Map();
speakThrough((stream) => {
  if (!streams.has(stream)) streams.set(stream, eventsOf(stream));
  const event = streams.get(stream);
  const room = io.to(stream);
  return (text) => room.emit("e", event(text));
});

server.listen(Number(process.env.PORT), "127.0.0.1");
