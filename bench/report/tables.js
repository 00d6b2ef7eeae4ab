import { figure, targets } from "./targets.js";

export const NAMES = {
  threadwire: "Threadwire",
  embedded: "Threadwire, embedded store",
  postgres: "Threadwire on Postgres",
  tiered: "Threadwire on Redis with Postgres",
  postgresSaver: "PostgresSaver",
  inRedis: "a thread in Redis",
  offloaded: "threads that have left",
  pooled: "Threadwire, engine processes",
  unpaced: "Threadwire, no pacing",
  socketIo: "Socket.IO",
  socketIoPaced: "Socket.IO, paced alike",
  ws: "bare ws",
  quiet: "no other clients",
  usual: "beside the usual sizes",
  twoQuiet: "alone, with room for two engines",
  twoUsual: "beside the usual sizes, with room for two engines",
  langgraphApi: "langgraph-api",
  tenWorkers: "langgraph-api, default workers",
  inProcess: "the graph in process",
  socket: "the socket",
  few: "10,000 schedules",
  many: "100,000 schedules",
  crowd: "while they fire",
  sse: "server-sent events",
  closed: "`/langgraph`, closed graph",
  open: "`/langgraph`, open graph",
  useChat: "`useChat`",
  agUi: "AG-UI",
  aegra: "Aegra on Postgres",
  aegraTiered: "Aegra on Postgres and Redis",
  langgraphDev: "`langgraph dev`",
};

const COMPANY = {
  quiet: "none",
  flood: "one that floods",
  frames: "one with huge and deep frames",
  deaf: "a hundred that never read",
  all: "all of them",
};

const COSTS = {
  tokenUs: "CPU per token, µs",
  turnMs: "turn at 100 turns, ms",
  loopMs: "loop of 50 tools, ms",
  firstMs: "first token, ms",
};

const HELD = {
  heapMb: "heap, MB",
  listeners: "listeners",
  handles: "sockets and timers",
  subscriptions: "Redis subscriptions",
};

function table(header, rows) {
  return [header, header.map(() => "---"), ...rows].map((cells) => `| ${cells.join(" | ")} |`).join("\n");
}

function bySystem(columns, names = NAMES, first = "system") {
  return (figures) =>
    table(
      [first, ...Object.values(columns), "rounds discarded"],
      Object.entries(figures).map(([system, measured]) => [
        names[system],
        ...Object.keys(columns).map((name) => figure(measured[name])),
        measured.discarded.length,
      ]),
    );
}

function growth(figures) {
  const pair = ({ usual, tenfold }) => `${figure(usual)} → ${figure(tenfold)}`;
  const row = ({ store, what, sizes: [usual, tenfold] }, cells) => [
    store === "embedded" ? "embedded" : "Redis",
    `${pair({ usual, tenfold })} ${what}`,
    ...cells.map(pair),
  ];
  return table(
    ["store", "what grows", "snapshot, CPU ms", "`list` page, CPU ms", "idle, CPU ms/s"],
    figures.map((it) => row(it, [it.snapshotMs, it.listMs, it.idleMs])),
  );
}

function neighbours(figures) {
  const compared = Object.entries(figures).map(([name, it]) => [
    name,
    { ...it, ratio: it.p99Ms / figures.quiet.p99Ms },
  ]);
  const columns = { p50Ms: "p50, ms", p99Ms: "p99, ms", ratio: "times the quiet p99", peakMb: "peak RSS, MB" };
  return bySystem(columns, COMPANY, "other clients")(Object.fromEntries(compared));
}

function heavy({ quiet, usual, all, twoQuiet, twoUsual, work }) {
  const columns = {
    seconds: "time, s",
    cpuS: "CPU, s",
    stallMs: "longest stall, ms",
    readMb: "read from Redis, MB",
    storedMb: "thread in Redis, MB",
    p99Ms: "other user's p99, ms",
    twoP99Ms: "the same with two engines",
  };
  const delays = (name, { runs, p50Ms, p99Ms, peakMb }) => [
    name,
    ...[runs, p50Ms, p99Ms, peakMb].map((it) => figure(it)),
  ];
  return [
    table(
      ["the other user", "runs, all completed", "p50, ms", "p99, ms", "pod's peak RSS, MB"],
      [
        delays("alone", quiet),
        delays("beside the usual sizes", usual),
        delays("beside all sizes", all),
        delays(NAMES.twoQuiet, twoQuiet),
        delays(NAMES.twoUsual, twoUsual),
      ],
    ),
    table(
      ["the heavy user", "how it ends", ...Object.values(columns)],
      work.map((it) => [it.label, it.ended, ...Object.keys(columns).map((name) => figure(it[name]))]),
    ),
  ].join("\n\n");
}

/** A table for each row, from that row's figures. */
export const ROW_TABLES = {
  relay: bySystem({
    cpuUs: "CPU per token, µs",
    writerUs: "writing pod",
    readerUs: "reading pod",
    redisUs: "Redis",
    loadUs: "load, not counted",
    p50Ms: "p50, ms",
    p99Ms: "p99, ms",
    bytes: "Redis bytes per token",
  }),
  capacity: bySystem({ streams: "streams", p99Ms: "p99 there, ms" }),
  "fan-out": bySystem({ perCpuSecond: "deliveries per CPU-second", p50Ms: "p50, ms", p99Ms: "p99, ms" }),
  replay: bySystem({ cpuMs: "CPU, ms", wallMs: "time, ms" }),
  idle: bySystem({ rssKb: "RSS, KB", heapKb: "heap, KB" }),
  runs: bySystem({ cpuUs: "CPU per token, µs", perSecond: "tokens per second" }),
  loop: bySystem({ cpuMs: "CPU, ms" }),
  turn: bySystem({ shortMs: "CPU at 100 turns, ms", longMs: "at 1,000 turns" }),
  latency: bySystem({
    firstTokenMs: "first token, ms",
    stopMs: "until the model stops, ms",
    cancelMs: "until the client knows, ms",
  }),
  interfaces: bySystem(COSTS, NAMES, "through"),
  "python-interfaces": bySystem(COSTS, NAMES, "through"),
  engines: bySystem(
    {
      tokenUs: COSTS.tokenUs,
      turnMs: COSTS.turnMs,
      longMs: "at 1,000 turns",
      perSecond: "most tokens per second",
      quietMs: "quiet ping's p99, ms",
      blockedMs: "while a graph blocks",
    },
    { pooled: "engine processes", threadwire: "`--engines 0`" },
    "graphs run in",
  ),
  python: bySystem(
    { ...COSTS, longMs: "turn at 1,000 turns, ms" },
    { ...NAMES, socket: "Threadwire's socket, on Redis" },
  ),
  stores: bySystem(
    { cpuUs: "CPU per token, µs", perSecond: "tokens per second" },
    { ...NAMES, threadwire: "Threadwire on Redis" },
  ),
  stored: bySystem({ kb: "size, KB" }),
  offload: bySystem(
    { snapshotMs: "snapshot, ms", fewMb: "Redis with 10,000, MB", manyMb: "with 100,000" },
    NAMES,
    "of",
  ),
  distant: bySystem({
    returnS: "until all are back, s",
    refused: "refused",
    leasesLost: "leases lost",
    quietMs: "a bystander's quiet turn, ms",
    turnMs: "meanwhile, ms",
    lagS: "most lag of the copy, s",
  }),
  schedules: ({ few, many, quiet, crowd }) =>
    table(
      ["what", "figure"],
      [
        ["idle CPU with 10,000 schedules, ms/s", figure(few.idleMs)],
        ["idle CPU with 100,000, ms/s", figure(many.idleMs)],
        ["the last of 1,000 starts after, s", figure(crowd.lastStartS)],
        ["a bystander's first token, quiet p99, ms", figure(quiet.p99Ms)],
        ["the same while they fire, ms", figure(crowd.p99Ms)],
      ],
    ),
  growth,
  neighbours,
  heavy,
  leaks: ({ before, after }) =>
    table(
      ["", "before", "after"],
      Object.entries(HELD).map(([name, label]) => [label, figure(before[name]), figure(after[name])]),
    ),
};

export function targetTable(results) {
  const rows = targets(results).map(({ own, work, unit, peer, ours, theirs, result, target, met }) => [
    work,
    `${NAMES[own] ?? "all together"}: ${figure(ours, unit)}`,
    peer ? `${NAMES[peer]}: ${figure(theirs, unit)}` : "–",
    result,
    target,
    met ? "yes" : "**no**",
  ]);
  return rows.length > 0 ? table(["work", "ours", "peer", "result", "target", "met"], rows) : undefined;
}

export function machineList(results) {
  const machines = new Set(Object.values(results).map(({ machine }) => machine));
  const rowsOn = (machine) => Object.keys(results).filter((row) => results[row].machine === machine);
  return [...machines]
    .map((machine) => (machines.size > 1 ? `- ${rowsOn(machine).join(", ")}: ${machine}` : machine))
    .join("\n");
}

const STREAMING_SHARE = 0.02;
const TOKENS_PER_SECOND = 50;
const BUSY_SHARE = 0.6;

export function sizingTable({ idle, relay, runs }) {
  if (!idle || !relay || !runs) return undefined;
  const rows = [100_000, 1_000_000].map((connections) => {
    const tokens = connections * STREAMING_SHARE * TOKENS_PER_SECOND;
    const cores = ({ figures }) => Math.ceil((tokens * figures.threadwire.cpuUs) / 1e6 / BUSY_SHARE);
    const memory = (connections * idle.figures.threadwire.rssKb) / 2 ** 20;
    const stored = (tokens * 3600 * relay.figures.threadwire.bytes) / 2 ** 30;
    return [connections, tokens, memory, cores(relay), cores(runs), stored].map((value) => figure(value));
  });
  return table(
    ["connections", "tokens/s", "GB for sockets", "cores to relay", "cores with graphs", "GB of Redis per hour"],
    rows,
  );
}
