import { nanoid } from "nanoid";
import { io } from "socket.io-client";
import { Undelivered } from "../tally.js";

export async function socketIo(rig, { pods = 1, paced = false } = {}) {
  const redis = await rig.redis();
  const start = () =>
    rig.server("servers/socket-io.js", { env: { REDIS_URL: redis.url, PACE_MS: paced ? "50" : "0" } });
  const servers = await Promise.all(Array.from({ length: pods }, start));
  const [writer, reader = writer] = servers;

  async function listen(stream, onText) {
    const socket = io(reader.url, { transports: ["websocket"], forceNew: true, reconnection: false, auth: { stream } });
    const connected = () =>
      new Promise((resolve, reject) => socket.once("connect", resolve).once("connect_error", reject));
    socket.on("e", (_message, text) => onText(text));
    await connected();
    return {
      // Only a connection that breaks leaves a session to recover.
      close: () => socket.io.engine.close(),
      async rejoin(read) {
        onText = read;
        socket.connect();
        await connected();
        if (!socket.recovered) throw new Undelivered("the session was not recovered");
        return this;
      },
    };
  }

  return {
    processes: [...servers, redis],
    writer,
    reader,
    redis,
    connect: () => listen(),
    listen,
    open: () => nanoid(),
    end() {},
  };
}
