/** Each target is a bound on the ratio of two figures, or on one figure, of one row. */
const TARGETS = [
  ["runs", "Real graph, CPU per token", "cpuUs", "µs", "inProcess", { within: 1.25 }],
  ["runs", "Real graph, CPU per token", "cpuUs", "µs", "langgraphApi", { cheaper: 3 }],
  ["turn", "A short turn at 100 turns, CPU", "shortMs", "ms", "inProcess", { within: 2 }],
  ["turn", "A short turn at 1,000 turns, CPU", "longMs", "ms", "inProcess", { within: 3 }],
  ["loop", "An agent's 100 tool steps, CPU", "cpuMs", "ms", "inProcess", { within: 1 }],
  ["latency", "Enqueue to first token, p50", "firstTokenMs", "ms", "inProcess", { within: 1.6 }],
  ["relay", "Relay, CPU per token", "cpuUs", "µs", "socketIo", { cheaper: 1.5 }],
  ["capacity", "Streams with a p99 of 25 ms", "streams", "", "socketIo", { more: 1.5 }],
  ["relay", "Relay on the embedded store, p50", "p50Ms", "ms", undefined, { atMost: 10 }, "embedded"],
  ["fan-out", "Fan-out, deliveries per CPU-second", "perCpuSecond", "", "socketIo", { more: 1.5 }],
  ["replay", "Replay, CPU", "cpuMs", "ms", "socketIo", { cheaper: 8 }],
  ["idle", "Memory per idle connection", "rssKb", "KB", "ws", { within: 1.4 }],
  ["relay", "Redis bytes per stored token", "bytes", "B", "socketIo", { cheaper: 3 }],
  ["neighbours", "First token among hostile clients, p99", "p99Ms", "ms", "quiet", { within: 2 }, "all"],
  ["heavy", "First token beside a heavy user, p99", "p99Ms", "ms", "quiet", { within: 3 }, "all"],
  ["stores", "With Postgres beside Redis, CPU per token", "cpuUs", "µs", "threadwire", { within: 1.15 }, "tiered"],
  ["stores", "On Postgres alone, CPU per token", "cpuUs", "µs", "inProcess", { within: 2 }, "postgres"],
  ["stored", "100 turns in Postgres", "kb", "KB", "postgresSaver", { cheaper: 10 }, "postgres"],
  ["offload", "Redis memory for 90,000 more idle threads", "growthMb", "MB", undefined, { atMost: 5 }, "offloaded"],
  ["offload", "Snapshot of a thread that left Redis", "snapshotMs", "ms", "inRedis", { within: 5 }, "offloaded"],
];

export function figure(value, unit = "") {
  if (!Number.isFinite(value)) return "–";
  return `${value.toLocaleString("en", { maximumSignificantDigits: 3 })} ${unit}`.trim();
}

function judge({ cheaper, more, within, atMost }, ours, theirs, unit) {
  if (atMost) return { result: figure(ours, unit), target: `${atMost} ${unit} or less`, met: ours <= atMost };
  const ratio = ours / theirs;
  const result = ratio < 1 && !more ? `${figure(1 / ratio)}× less` : `${figure(ratio)}× as ${more ? "many" : "much"}`;
  if (within) return { result, target: `within ${within}×`, met: ratio <= within };
  if (more) return { result, target: `${more}× as many`, met: ratio >= more };
  return { result, target: `${cheaper}× less`, met: 1 / ratio >= cheaper };
}

/** The targets of the rows that have been measured. */
export function targets(results) {
  return TARGETS.filter(([row]) => results[row]).map(([row, work, name, unit, peer, bound, own = "threadwire"]) => {
    const { figures } = results[row];
    const [ours, theirs] = [figures[own][name], figures[peer]?.[name]];
    return { row, own, work, name, unit, peer, ours, theirs, ...judge(bound, ours, theirs, unit) };
  });
}
