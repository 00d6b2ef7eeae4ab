import { percentile, times } from "../rounds.js";
import { Tally } from "../tally.js";
import { dueAt, now } from "../tokens.js";

const EVERY_MS = 20;
const LEAD_MS = 50;

function ownCpu() {
  const { user, system } = process.cpuUsage();
  return user + system;
}

/**
 * One round of tokens at 50 a second on each stream. Only the time that they flow is counted. Delay is taken from when
 * a token was due, so a writer that falls behind cannot hide it.
 */
export async function stream(rig, system, { streams, readers, tokens }) {
  const plan = { streams: await times(streams, () => system.open()), tokens, everyMs: EVERY_MS };
  const tally = new Tally();
  const delays = [];
  const sockets = await times(streams * readers, (reader) => {
    const place = reader % streams;
    const onToken = (index) => delays.push(now() - dueAt(plan, place, index));
    return system.listen(plan.streams[place], tally.reader(tokens, { onToken }));
  });
  const parts = { writer: system.writer, reader: system.reader, redis: system.redis, load: { cpu: ownCpu } };
  const read = () => Promise.all(Object.values(parts).map((part) => part?.cpu()));
  let cpu, before, after;
  try {
    cpu = await rig.cpu(system.processes, async () => {
      before = await read();
      plan.startAt = now() + LEAD_MS;
      await system.writer.call("speak", plan);
      await tally.complete();
      after = await read();
    });
  } finally {
    await times(streams, (place) => system.end(plan.streams[place]));
    for (const socket of sockets) socket.close();
  }
  await tally.complete();
  const shares = Object.fromEntries(Object.keys(parts).map((name, index) => [name, after[index] - before[index]]));
  return { cpu, shares, p50Ms: percentile(delays, 0.5), p99Ms: percentile(delays, 0.99) };
}
