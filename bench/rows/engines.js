import { setTimeout as sleep } from "node:timers/promises";
import { compare, medians, percentile, times } from "../rounds.js";
import { systems } from "../systems/index.js";
import { Tally } from "../tally.js";
import { now } from "../tokens.js";
import { costsOf, longMs, tokenUs, turnMs, warmUp } from "./costs.js";

/** More tokens than the machine can make, so that the pod is never idle. */
function perSecond(rig, system) {
  const [runs, script] = [rig.quick ? 10 : 100, { tokens: rig.quick ? 30 : 400, everyMs: 1 }];
  return medians(rig, async () => {
    const tally = new Tally();
    const chats = await times(runs, () => system.chat(tally.reader(script.tokens)));
    const began = now();
    await Promise.all(chats.map((chat) => chat.run(script)));
    const seconds = (now() - began) / 1000;
    for (const chat of chats) chat.close();
    await tally.complete();
    return { value: (runs * script.tokens) / seconds };
  });
}

/** The p99 of a ping every 10 ms, while a graph does or does not block its process. */
function pingMs(blocks) {
  return async (rig, system) => {
    const ms = rig.quick ? 300 : 3000;
    const [client, chat] = [await system.connect(), await system.chat(() => {})];
    const round = async () => {
      const blocked = blocks && chat.run({ tokens: 1, blockMs: ms });
      const delays = [];
      for (const end = now() + ms; now() < end; await sleep(10)) {
        const sent = now();
        delays.push(client.send("ping").then(() => now() - sent));
      }
      await blocked;
      return { value: percentile(await Promise.all(delays), 0.99) };
    };
    return medians(rig, round, { warmUp: false });
  };
}

export function measure(rig) {
  const kinds = { tokenUs, turnMs, longMs, quietMs: pingMs(false), blockedMs: pingMs(true), perSecond };
  return compare(rig, systems(["pooled", "threadwire"]), async (start) => {
    const system = await start();
    await warmUp(rig, system, 2000);
    return costsOf(rig, system, kinds);
  });
}
