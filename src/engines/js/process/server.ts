import { performance } from "node:perf_hooks";
import type { Duplex } from "node:stream";
import { guardProcess } from "../../../telemetry/stray-errors.ts";
import type { Engine, GatewayRequests, Loaded, Requester } from "../../engine.ts";
import type { FromEngine, Project, RequestFrame, SharedFrame, ToEngine, WireResponse } from "../../pipe.ts";
import { Line } from "../../pool/line.ts";
import { loadEngine } from "./load.ts";
import { pipedLog } from "./log.ts";
import { Pace } from "./pacer.ts";
import { ServedVisit } from "./served-visit.ts";

/** Serves the JavaScript engine on a pipe. */
export function serveEngine(pipe: Duplex): void {
  const visits = new Map<number, ServedVisit>();
  let engine: Engine;
  let pace: Pace;
  let lastPong = performance.eventLoopUtilization();
  const line: Line<ToEngine, FromEngine> = new Line(pipe, {
    answer,
    hear,
    garbled(err) {
      pipedLog(line).fatal({ err }, "an engine's process could not follow its gateway");
      process.exit(1);
    },
  });

  function answer({ name, sent, visit }: RequestFrame): Promise<unknown> {
    if (visit !== undefined) return visits.get(visit)!.request(name, sent);
    return name === "load" ? load(sent as Project) : engine.request(name as never, sent as never);
  }

  function hear(frame: Exclude<ToEngine, SharedFrame>): void {
    if ("begin" in frame) visits.set(frame.visit, new ServedVisit(frame, engine, line, pace));
    else if ("signal" in frame) visits.get(frame.visit)?.signal(frame.signal);
    else if ("forget" in frame) engine.forget(frame.forget);
    else if ("ping" in frame) pong();
    else {
      visits.get(frame.visit)?.close(frame.close.keep);
      visits.delete(frame.visit);
      line.dropFacts(frame.visit);
    }
  }

  async function load(project: Project): Promise<Loaded> {
    const log = pipedLog(line, {}, project.logLevel);
    const gateway = ((name: string, sent: unknown) => line.request(name, sent)) as Requester<GatewayRequests>;
    engine = await loadEngine(project, log, { gateway, fetch });
    pace = new Pace(project.paceMs);
    // The gateway ends the process, once its runs have finished.
    guardProcess(log, () => new Promise(() => line.send({ unsound: true })));
    lastPong = performance.eventLoopUtilization();
    return engine.loaded;
  }

  async function fetch(request: Request, caller: unknown): Promise<Response> {
    const { signal } = request;
    signal.throwIfAborted();
    const answered = line
      .request("fetch", { caller, request: line.bodies.sendRequest(request) })
      .then((response) => line.bodies.receiveResponse(response as WireResponse, signal));
    return new Promise((resolve, reject) => {
      signal.addEventListener("abort", () => reject(signal.reason), { once: true });
      answered.then(resolve, reject);
    });
  }

  function pong(): void {
    const now = performance.eventLoopUtilization();
    const { utilization } = performance.eventLoopUtilization(now, lastPong);
    const { user, system } = process.cpuUsage();
    lastPong = now;
    line.send({
      pong: true,
      busy: utilization,
      residentBytes: process.memoryUsage.rss(),
      cpuSeconds: (user + system) / 1e6,
    });
  }
}
