import { Annotation, MessagesAnnotation } from "@langchain/langgraph";
import { expect, onTestFinished, test } from "vitest";
import { chain, gate } from "../../support/graphs.ts";
import { startGateway } from "../../support/pods.ts";
import { clientOf, saying } from "./gateway.ts";

/** The events of a stream, as they come. */
async function listen(url) {
  const stop = new AbortController();
  onTestFinished(() => stop.abort());
  const { body } = await fetch(`${url}/langgraph/threads/t/stream/events`, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ channels: ["values", "checkpoints", "custom", "lifecycle"] }),
    signal: stop.signal,
  });
  let text = "";
  const sink = new WritableStream({ write: (chunk) => void (text += chunk) });
  body
    .pipeThrough(new TextDecoderStream())
    .pipeTo(sink)
    .catch(() => {});
  return () => [...text.matchAll(/^data: (.*)\n\n/gm)].map(([, json]) => JSON.parse(json));
}

const latest = (events, method) => events.findLast((event) => event.method === method)?.params.data;

test("a client that changes streams ends on the latest state and card, though its old stream ran ahead", async () => {
  const { open, opened } = gate();
  const step =
    (number, after?) =>
    async (_, { writer }) => {
      await after;
      writer({ id: "card", number });
      return { number };
    };
  const State = Annotation.Root({ ...MessagesAnnotation.spec, number: Annotation() });
  const graph = chain({ one: step(1), two: step(2), three: step(3, opened) }, State);
  const { url } = await startGateway({ agent: { graph, show: "all" } });
  const older = await listen(url);
  await clientOf(url).runs.create("t", "agent", { input: saying("go") });
  await expect.poll(() => latest(older(), "values")?.number).toBe(2);
  const newer = await listen(url);
  open();
  for (const stream of [older, newer]) await expect.poll(() => latest(stream(), "lifecycle")?.event).toBe("completed");

  // The SDK reads the old stream until the new one has opened, and drops each id that it has seen.
  const seen = new Set();
  const heard = [...older(), ...newer()].filter(({ event_id }) => !seen.has(event_id) && seen.add(event_id));
  expect([latest(heard, "values").number, latest(heard, "custom").payload.number]).toEqual([3, 3]);
});
