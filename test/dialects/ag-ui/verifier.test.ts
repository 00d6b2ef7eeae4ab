import { HttpAgent } from "@ag-ui/client";
import { EventSchema } from "@ag-ui/core/schemas";
import { concat, from } from "rxjs";
import { expect, test } from "vitest";
import { rejoining } from "../../../src/copilotkit/rejoin.ts";
import { RunStream } from "../../../src/dialects/ag-ui/stream.ts";
import { reduce } from "../../../src/protocol/index.ts";
import { connect } from "../../support/client.ts";
import { answer, lasting, stop } from "../../support/controls.ts";
import { startGateway } from "../../support/pods.ts";
import { team } from "../../support/subagents.ts";
import { linesOf } from "./agent.ts";

/** The log of a run whose sub-agents pause, lose their pod in the middle of an answer, and are then stopped. */
async function eventfulRun() {
  const graphs = { agent: { graph: team().graph, subagents: true, show: "all" } };
  const store = lasting({});
  const bothHang = (thread, times) =>
    thread.until(() => thread.events.filter(({ payload }) => payload.text === "so far ").length === 2 * times);
  const first = await startGateway(graphs, store);
  const before = await (await connect(first.url)).create("agent", { thread_id: "chat" });
  const run = await before.say("ann(quick+ask),ann(hang)+bob(ann(quick,hang))");
  await answer(before, (await before.paused(run))[0], true);
  await bothHang(before, 1);
  await first.close();
  const after = await (await connect((await startGateway(graphs, store)).url)).follow("chat", { after_seq: 0 });
  await bothHang(after, 2);
  await stop(after, run);

  let view = null;
  const log = after.events.map((event) => ({ event, view: (view = reduce(view, event)) }));
  return { run, log: log.filter(({ event }) => event.run_id === run) };
}

/** What a client is sent that joins after the first of these events. */
function streamOf(run, [{ view }, ...later]) {
  const events = [];
  const write = (text) =>
    events.push(
      ...text
        .split(/^data: /m)
        .slice(1)
        .map((data) => JSON.parse(data)),
    );
  const watch = { ids: { threadId: "chat", runId: run }, run, held: [], attachments: "" };
  const stream = new RunStream(undefined, { write, end() {} }, watch);
  stream.caughtUp(view);
  for (const each of later) stream.event(each.event, each.view);
  expect(events.filter((event) => !EventSchema.safeParse(event).success)).toEqual([]);
  return events;
}

/** Rejects unless the real client's verifier accepts the events. Lines are sorted, as parallel agents have no order. */
async function shownAfter(events) {
  const client = Object.assign(new HttpAgent({ url: "", threadId: "chat" }), { run: () => events });
  let outcome;
  await client.runAgent({}, { onRunFinishedEvent: ({ event }) => void (outcome = event.outcome.type) });
  return [outcome, ...linesOf(client.messages).sort()];
}

test("wherever a client joins a run or the runner rejoins it, the stream is valid and shows what a reload does", async () => {
  const { run, log } = await eventfulRun();
  const pause = log.findIndex(({ event }) => event.type === "run.paused");
  for (const leg of [
    log.slice(0, pause + 1),
    log.slice(log.findLastIndex(({ view }) => view.status === "paused") + 1),
  ]) {
    const reloaded = await shownAfter(from(streamOf(run, leg.slice(-1))));
    expect(reloaded[0]).toBe(leg.includes(log[pause]) ? "interrupt" : "cancelled");
    for (const at of leg.keys()) {
      expect(await shownAfter(from(streamOf(run, leg.slice(at)))), `joined at ${at}`).toEqual(reloaded);
      const broken = from(streamOf(run, leg.slice(0, at + 1)));
      const rest = from(streamOf(run, leg.slice(Math.min(at + (at % 7), leg.length - 1))));
      expect(await shownAfter(rejoining(() => concat(broken, rest))), `rejoined at ${at}`).toEqual(reloaded);
    }
  }
});
