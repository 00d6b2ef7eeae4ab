// The floor: one process, with no store and no auth. A socket's path names its stream.
import { WebSocketServer } from "ws";
import { speakThrough } from "./speaker.js";

const readers = new Map();

new WebSocketServer({ host: "127.0.0.1", port: Number(process.env.PORT) }).on("connection", (socket, { url }) => {
  socket.on("error", () => {});
  if (url === "/") return;
  if (!readers.has(url)) readers.set(url, []);
  readers.get(url).push(socket);
});

speakThrough((stream) => {
  const event = eventsOf(stream);
  const sockets = readers.get(`/${stream}`);
  return (text) => {
    const bytes = Buffer.from(JSON.stringify(event(text)));
    for (const socket of sockets) socket.send(bytes, { binary: false });
  };
});

/** Makes a stream's events with the fields of Threadwire's, so that its clients are told as much. */
function eventsOf(thread_id) {
  const run_id = thread_id.slice(0, 12);
  let seq = 0;
  return (text) => ({
    id: `${run_id}:${++seq}`,
    version: 1,
    type: "text.delta",
    run_id,
    thread_id,
    seq,
    occurred_at: new Date().toISOString(),
    payload: { message_id: `${run_id}.1`, text },
  });
}
