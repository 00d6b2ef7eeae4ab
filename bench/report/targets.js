const COSTS = {
  tokenUs: ["CPU per token", "µs"],
  turnMs: ["a short turn at 100 turns", "ms"],
  loopMs: ["a loop of 50 tools", "ms"],
  firstMs: ["first token", "ms"],
};

/** A target for each of these costs. */
function each(row, label, own, peer, bounds) {
  return Object.entries(bounds).map(([name, bound]) => [
    row,
    `${label}, ${COSTS[name][0]}`,
    name,
    COSTS[name][1],
    peer,
    bound,
    own,
  ]);
}

const HALF = { cheaper: 2 };
const NEAR_SOCKET = { tokenUs: { within: 1.2 }, turnMs: { within: 1.5 }, firstMs: { within: 1.5 } };
const nearSocket = (row, label) =>
  ["sse", "closed", "open", "useChat", "agUi"].flatMap((own) => each(row, label, own, "socket", NEAR_SOCKET));
const ALL_HALF = { tokenUs: HALF, turnMs: HALF, loopMs: HALF, firstMs: HALF };

/**
 * Each target is a bound on the ratio of two figures, or on one figure, of one row. The peer is another system, or
 * `[system, figure]` where it is another figure.
 */
const TARGETS = [
  ["runs", "Real graph, CPU per token", "cpuUs", "µs", "inProcess", { within: 1.2 }],
  ["runs", "Real graph, CPU per token", "cpuUs", "µs", "inProcess", { within: 1.3 }, "pooled"],
  ["runs", "Real graph, CPU per token", "cpuUs", "µs", "langgraphApi", { cheaper: 3 }],
  ["turn", "A short turn at 100 turns, CPU", "shortMs", "ms", "inProcess", { within: 2.5 }],
  ["turn", "A short turn at 1,000 turns, CPU", "longMs", "ms", "inProcess", { within: 3 }],
  ["loop", "An agent's 100 tool steps, CPU", "cpuMs", "ms", "inProcess", { within: 1.15 }],
  ...nearSocket("interfaces", "Interface"),
  ...each("interfaces", "With `useStream`'s modes", "open", "langgraphApi", {
    tokenUs: HALF,
    turnMs: HALF,
    loopMs: HALF,
  }),
  ...each("engines", "Engines", "pooled", "threadwire", { tokenUs: { within: 1.1 }, turnMs: { within: 1.4 } }),
  ["engines", "Engines, a short turn at 1,000 turns", "longMs", "ms", "threadwire", { within: 1.4 }, "pooled"],
  ["engines", "Engines, most tokens a second", "perSecond", "", "threadwire", { more: 1.4 }, "pooled"],
  [
    "engines",
    "A ping beside a graph that blocks, p99",
    "blockedMs",
    "ms",
    ["pooled", "quietMs"],
    { within: 3 },
    "pooled",
  ],
  ...nearSocket("python-interfaces", "Python's interface"),
  ...each("python-interfaces", "Python with `useStream`'s modes", "open", "aegra", ALL_HALF),
  ...each("python", "Python", "postgres", "aegra", ALL_HALF),
  ...each("python", "Python", "tiered", "aegraTiered", ALL_HALF),
  ...each("python", "Python", "postgres", "langgraphDev", { tokenUs: HALF, turnMs: HALF }),
  ...each("python", "Python", "socket", "inProcess", { tokenUs: { within: 1.2 } }),
  [
    "python",
    "Python, a turn at 1,000 turns and at 100",
    "longMs",
    "ms",
    ["socket", "turnMs"],
    { within: 2.5 },
    "socket",
  ],
  ["latency", "Enqueue to first token, p50", "firstTokenMs", "ms", "inProcess", { within: 1.6 }],
  ["relay", "Relay, CPU per token", "cpuUs", "µs", "socketIo", { cheaper: 2.5 }],
  ["relay", "Relay, p99 delay", "p99Ms", "ms", undefined, { atMost: 75 }],
  ["relay", "Relay, CPU per token", "cpuUs", "µs", "socketIo", { cheaper: 1.3 }, "unpaced"],
  ["relay", "Relay, CPU per token", "cpuUs", "µs", "socketIoPaced", { cheaper: 1.3 }],
  ["capacity", "Streams with a p99 of 25 ms", "streams", "", "socketIo", { more: 1.5 }],
  ["fan-out", "Fan-out, deliveries per CPU-second", "perCpuSecond", "", "socketIo", { more: 1.5 }],
  ["replay", "Replay, CPU", "cpuMs", "ms", "socketIo", { cheaper: 8 }],
  ["idle", "Memory per idle connection", "rssKb", "KB", "ws", { within: 1.4 }],
  ["relay", "Redis bytes per stored token", "bytes", "B", "socketIo", { cheaper: 3 }],
  ["neighbours", "First token among hostile clients, p99", "p99Ms", "ms", "quiet", { within: 2 }, "all"],
  ["heavy", "First token beside a heavy user at the usual sizes, p99", "p99Ms", "ms", "quiet", { within: 3 }, "usual"],
  ["heavy", "The same", "p99Ms", "ms", "twoQuiet", { within: 3 }, "twoUsual"],
  ["stores", "With Postgres beside Redis, CPU per token", "cpuUs", "µs", "threadwire", { within: 1.15 }, "tiered"],
  ["stores", "On Postgres alone, CPU per token", "cpuUs", "µs", "inProcess", { within: 2 }, "postgres"],
  ["schedules", "An idle pod with 100,000 schedules, CPU", "idleMs", "ms/s", "few", { within: 1.25 }, "many"],
  ["schedules", "1,000 schedules of one second have started", "lastStartS", "s", undefined, { atMost: 10 }, "crowd"],
  ["schedules", "First token while they fire, p99", "p99Ms", "ms", "quiet", { within: 3 }, "crowd"],
  ...["postgres", "tiered"].flatMap((own) => [
    ["distant", "5,000 tabs return, 5 ms from Postgres", "returnS", "s", undefined, { atMost: 10 }, own],
    ["distant", "Tabs refused meanwhile", "refused", "", undefined, { atMost: 0 }, own],
    ["distant", "Leases lost meanwhile", "leasesLost", "", undefined, { atMost: 0 }, own],
    ["distant", "A bystander's turn meanwhile", "turnMs", "ms", [own, "quietMs"], { within: 5 }, own],
  ]),
  ["distant", "Lag of the copy to Postgres", "lagS", "s", undefined, { atMost: 5 }, "tiered"],
  ["stored", "100 turns in Postgres", "kb", "KB", "postgresSaver", { cheaper: 10 }, "postgres"],
  ["offload", "Redis memory for 90,000 more idle threads", "growthMb", "MB", undefined, { atMost: 5 }, "offloaded"],
  ["offload", "Snapshot of a thread that left Redis", "snapshotMs", "ms", "inRedis", { within: 5 }, "offloaded"],
];

export function figure(value, unit = "") {
  if (!Number.isFinite(value)) return "–";
  return `${value.toLocaleString("en", { maximumSignificantDigits: 3 })} ${unit}`.trim();
}

function judge({ cheaper, more, within, atMost }, ours, theirs, unit) {
  if (atMost !== undefined)
    return { result: figure(ours, unit), target: `${figure(atMost, unit)} or less`, met: ours <= atMost };
  const ratio = ours / theirs;
  const result = ratio < 1 && !more ? `${figure(1 / ratio)}× less` : `${figure(ratio)}× as ${more ? "many" : "much"}`;
  if (within) return { result, target: `within ${within}×`, met: ratio <= within };
  if (more) return { result, target: `${more}× as many`, met: ratio >= more };
  return { result, target: `${cheaper}× less`, met: 1 / ratio >= cheaper };
}

/** The targets of the rows that have been measured. */
export function targets(results) {
  return TARGETS.filter(([row]) => results[row]).map(([row, work, name, unit, against, bound, own = "threadwire"]) => {
    const [peer, theirName = name] = [against].flat();
    const { figures } = results[row];
    const [ours, theirs] = [figures[own]?.[name], figures[peer]?.[theirName]];
    return { row, own, work, name, unit, peer, ours, theirs, ...judge(bound, ours, theirs, unit) };
  });
}
