import { Annotation, MessagesAnnotation } from "@langchain/langgraph";
import { expect, test } from "vitest";
import { chain, gate } from "../../support/graphs.ts";
import { listen } from "../../support/http.ts";
import { startGateway } from "../../support/pods.ts";
import { clientOf, saying } from "./gateway.ts";

/** The events of a stream, as they come. */
async function follow(url) {
  const { events } = await listen(
    `${url}/langgraph/threads/t/stream/events`,
    { "content-type": "application/json" },
    { method: "POST", body: JSON.stringify({ channels: ["values", "checkpoints", "custom", "lifecycle"] }) },
  );
  return () => events.map(({ data }) => data);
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
  const older = await follow(url);
  await clientOf(url).runs.create("t", "agent", { input: saying("go") });
  await expect.poll(() => latest(older(), "values")?.number).toBe(2);
  const newer = await follow(url);
  open();
  for (const stream of [older, newer]) await expect.poll(() => latest(stream(), "lifecycle")?.event).toBe("completed");

  // The SDK reads the old stream until the new one has opened, and drops each id that it has seen.
  const seen = new Set();
  const heard = [...older(), ...newer()].filter(({ event_id }) => !seen.has(event_id) && seen.add(event_id));
  expect([latest(heard, "values").number, latest(heard, "custom").payload.number]).toEqual([3, 3]);
});
