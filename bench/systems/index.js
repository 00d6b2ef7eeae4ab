// Each system is a function of a rig that starts it and gives the rows one way to drive it:
//   processes                   those whose CPU counts
//   open(), end(stream)         a stream, for `writer` to speak on
//   listen(stream, onText)      a socket that follows one, and can `close` and `rejoin`
//   connect(principal)          a socket that follows nothing
//   chat(onText, graph)         a thread of a real graph, to `run` and `cancel`
//   alone                       in place of all these, a process that calls the graph itself
import { langgraphApi } from "./langgraph-api.js";
import { socketIo } from "./socket-io.js";
import { threadwire } from "./threadwire.js";
import { bareWs } from "./ws.js";

/** For the rows that are about delay, or that need each token to be an event. */
export const UNPACED = ["--pace-ms", "0"];

const SYSTEMS = {
  threadwire,
  pooled: (rig, options) => threadwire(rig, { ...options, pooled: true }),
  unpaced: (rig, options) => threadwire(rig, { ...options, args: UNPACED }),
  embedded: (rig, options) => threadwire(rig, { ...options, embedded: true }),
  postgres: (rig, options) => threadwire(rig, { ...options, store: "postgres" }),
  tiered: (rig, options) => threadwire(rig, { ...options, store: "both" }),
  socketIo,
  socketIoPaced: (rig, options) => socketIo(rig, { ...options, paced: true }),
  ws: bareWs,
  langgraphApi,
  tenWorkers: (rig) => langgraphApi(rig, { workers: 10 }),
  inProcess: (rig) => ({ alone: rig.process("servers/in-process.js", { node: ["--import", "tsx"] }) }),
};

export function systems(names, options) {
  return Object.fromEntries(names.map((name) => [name, (rig) => SYSTEMS[name](rig, options)]));
}
