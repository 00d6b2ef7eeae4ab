import { once } from "node:events";
import { nanoid } from "nanoid";
import { WebSocket } from "ws";

export async function bareWs(rig) {
  const server = await rig.server("servers/ws.js");

  async function listen(stream, onText) {
    const socket = new WebSocket(`${server.url.replace("http", "ws")}/${stream}`);
    socket.on("message", (data) => onText(JSON.parse(data).payload.text));
    await once(socket, "open");
    socket.on("error", () => {});
    return { close: () => socket.terminate() };
  }

  return {
    processes: [server],
    writer: server,
    reader: server,
    connect: () => listen(""),
    listen,
    open: () => nanoid(),
    end() {},
  };
}
