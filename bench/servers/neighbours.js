// Clients that behave badly towards the benchmark's own pod, in a process apart from the client that is timed.
import { once } from "node:events";
import { constants, setPriority } from "node:os";
import { setImmediate as nextTurn } from "node:timers/promises";
import { times } from "../rounds.js";
import { Client, openSocket } from "../systems/client.js";
import { answer } from "./agent.js";

const LIFETIME_MS = 120_000;
const FRAME_BYTES = 16 * 1024 * 1024;

const url = `http://127.0.0.1:${process.env.POD_PORT}`;
const principal = (name) => `${name}-${process.pid}`;
let sent = 0;

/** Sends batch after batch as fast as the pod takes them, and comes straight back when it is thrown out. */
async function keepSending(name, batches) {
  for (let turn = 0; ; await nextTurn()) {
    const socket = await openSocket(url, principal(name)).catch(() => {});
    const closed = socket && new Promise((resolve) => socket.once("close", resolve));
    while (socket?.readyState === 1) {
      const batch = batches[turn++ % batches.length];
      const written = batch.map((frame) => new Promise((resolve) => socket.send(frame, { binary: false }, resolve)));
      await Promise.race([closed, written.at(-1)]);
      sent += batch.length;
      await nextTurn();
    }
  }
}

const ping = (extra = "") => Buffer.from(`{"id":1,"type":"ping"${extra}}`);

const KINDS = {
  flood: () => void keepSending("flood", [Array.from({ length: 100 }, () => ping())]),

  frames() {
    const room = FRAME_BYTES - 100;
    const deep = ping(`,"x":${"[".repeat(room / 2)}${"]".repeat(room / 2)}`);
    const wide = ping(`,"x":[${"{},".repeat(room / 3)}0]`);
    const long = ping(`,"x":"${"x".repeat(room)}"`);
    const tooLong = ping(`,"x":"${"x".repeat(FRAME_BYTES)}"`);
    void keepSending("frames", [[deep], [wide], [long], [tooLong]]);
  },

  /** A hundred sockets that read nothing, on a run that writes 2.5 MB a second and outlasts the round. */
  async deaf() {
    const client = await Client.connect(url, principal("deaf"));
    const { thread_id } = await client.send("create", { graph: "chat" });
    await client.send("enqueue", { thread_id, text: JSON.stringify({ tokens: 500, everyMs: 20, repeat: 10_000 }) });
    client.close();
    await times(100, async () => {
      const socket = await openSocket(url, principal("deaf"));
      socket.send(JSON.stringify({ id: 1, type: "subscribe", thread_id, after_seq: 0 }));
      const [reply] = await once(socket, "message");
      if (!JSON.parse(reply).ok) throw new Error(`subscribe was refused: ${reply}`);
      socket.pause();
      sent++;
    });
    return thread_id;
  },
};

// Real ones have cores of their own. These get what the pod, Redis and the timed client leave.
setPriority(constants.priority.PRIORITY_LOW);
setTimeout(() => process.exit(1), LIFETIME_MS);
answer("begin", async (kinds) => {
  const thread = kinds.includes("deaf") ? await KINDS.deaf() : undefined;
  for (const kind of kinds) if (kind !== "deaf") KINDS[kind]();
  return thread && { thread, principal: principal("deaf") };
});
answer("sent", () => sent);
