import { setTimeout as sleep } from "node:timers/promises";
import { times } from "../rounds.js";
import { threadwire } from "../systems/threadwire.js";
import { Tally } from "../tally.js";

const SETTLE_MS = 3000;
/** A pod remembers each principal's rate limit for up to half a minute. */
const FORGET_MS = 30_000;

/** A user of their own connects, has one run on a new thread and goes, without unsubscribing. */
async function visit(system) {
  const tally = new Tally();
  const chat = await system.chat(tally.reader(3), "chat", crypto.randomUUID());
  await chat.run({ tokens: 3 });
  chat.close();
  await tally.complete();
}

async function held({ writer, redis }) {
  await sleep(SETTLE_MS);
  const channels = await Promise.all(["CHANNELS", "SHARDCHANNELS"].map((kind) => redis.client.pubsub(kind)));
  return {
    listeners: await writer.call("listeners"),
    heapMb: (await writer.call("memory")).heap / 2 ** 20,
    handles: await writer.call("handles"),
    subscriptions: channels.flat().length,
  };
}

export async function measure(rig) {
  const visits = rig.quick ? 300 : 10_000;
  const system = await threadwire(rig, { limits: {} });
  // Compiled code is on the heap too, so the count begins once it is there.
  await times(visits / 20, () => visit(system));
  const before = await held(system);
  await rig.cpu(system.processes, () => times(visits, () => visit(system)));
  if (!rig.quick) await sleep(FORGET_MS);
  return { before, after: await held(system) };
}
