/** Each target is a bound on the ratio of two figures, or on one figure, of one row. */
const TARGETS = [
  ["relay", "Relay, CPU per token", "cpuUs", "µs", "socketIo", { cheaper: 1.5 }],
  ["relay", "Relay, p99 delay", "p99Ms", "ms", "socketIo", { atMost: 10 }],
  ["fan-out", "Fan-out, deliveries per CPU-second", "perCpuSecond", "", "socketIo", { more: 1.5 }],
  ["replay", "Replay, CPU", "cpuMs", "ms", "socketIo", { cheaper: 6 }],
  ["idle", "Memory per idle connection", "rssKb", "KB", "ws", { within: 1.4 }],
  ["runs", "Real graph, CPU per token", "cpuUs", "µs", "inProcess", { within: 1.5 }],
  ["runs", "Real graph, CPU per token", "cpuUs", "µs", "langgraphApi", { cheaper: 3 }],
  ["latency", "Enqueue to first token, p50", "firstTokenMs", "ms", "langgraphApi", { cheaper: 4 }],
  ["latency", "Cancel to the run's end, p50", "cancelMs", "ms", "langgraphApi", { cheaper: 25 }],
  ["relay", "Redis bytes per stored token", "bytes", "B", "socketIo", { cheaper: 3 }],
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
  return TARGETS.filter(([row]) => results[row]).map(([row, work, name, unit, peer, bound]) => {
    const { figures } = results[row];
    const [ours, theirs] = [figures.threadwire[name], figures[peer][name]];
    return { row, work, name, unit, peer, ours, theirs, ...judge(bound, ours, theirs, unit) };
  });
}
