// Loaded into every process that the benchmark starts. It answers calls over the IPC channel.
import { EventEmitter, getEventListeners, once } from "node:events";
import { writeFileSync } from "node:fs";
import { Session } from "node:inspector/promises";
import { monitorEventLoopDelay } from "node:perf_hooks";
import { isMainThread } from "node:worker_threads";

let session;
const delay = monitorEventLoopDelay({ resolution: 1 });

function inspector(method, params) {
  if (!session) (session = new Session()).connect();
  return session.post(method, params);
}

/** Every live object that inherits from the class. */
async function instancesOf(Class) {
  const objectGroup = "bench";
  globalThis.benchQuery = Class.prototype;
  const { result } = await inspector("Runtime.evaluate", { expression: "benchQuery", objectGroup });
  const { objects } = await inspector("Runtime.queryObjects", { prototypeObjectId: result.objectId, objectGroup });
  const functionDeclaration = "function () { globalThis.benchQuery = this; }";
  await inspector("Runtime.callFunctionOn", { objectId: objects.objectId, functionDeclaration });
  await inspector("Runtime.releaseObjectGroup", { objectGroup });
  const found = globalThis.benchQuery;
  delete globalThis.benchQuery;
  return found.filter((each) => !Object.hasOwn(each, "constructor"));
}

const handlers = {
  cpu() {
    const { user, system } = process.cpuUsage();
    return user + system;
  },
  /** After a collection that also gives unused pages back. */
  async memory() {
    await inspector("HeapProfiler.collectGarbage");
    const { rss, heapUsed, external } = process.memoryUsage();
    return { rss, heap: heapUsed + external };
  },
  /** Since the last call. The first call begins the watch. */
  longestStallMs() {
    const ms = delay.max / 1e6;
    delay.reset();
    delay.enable();
    return ms;
  },
  peakMemory: () => process.resourceUsage().maxRSS * 1024,
  handles: () => process.getActiveResourcesInfo().length,
  async listeners() {
    const emitters = (await instancesOf(EventEmitter)).flatMap((each) =>
      each.eventNames().flatMap((name) => each.listeners(name)),
    );
    const signals = (await instancesOf(AbortSignal)).flatMap((each) => getEventListeners(each, "abort"));
    return emitters.length + signals.length;
  },
  async startProfile() {
    await inspector("Profiler.enable");
    await inspector("Profiler.start");
  },
  saveProfile: async (file) => writeFileSync(file, JSON.stringify((await inspector("Profiler.stop")).profile)),
};

const answers = new EventEmitter().setMaxListeners(0);

/** Answers one more kind of call, also if that came while the process was still loading. */
export function answer(name, handler) {
  handlers[name] = handler;
  answers.emit(name);
}

async function reply({ id, name, given }) {
  if (!handlers[name]) await once(answers, name);
  process.send({ id, result: await handlers[name](...given) });
}

function fail(error) {
  console.error(error);
  process.exit(1);
}

if (isMainThread) {
  process.on("message", (call) => void reply(call).catch(fail));
  process.on("disconnect", () => fail("The benchmark has gone."));
}
