import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { encodeEvent } from "../../../src/sessions/delivery/codec.ts";
import { Fold } from "../../../src/sessions/delivery/fold.ts";
import { onBothStores } from "../../support/stores.ts";

const start = (message_id) => ({ type: "text.start", payload: { message_id, channel: "answer", node: "chat" } });
const encoded = (events) => events.map(({ type, payload }) => encodeEvent("run", type, payload));

/** A write of deltas to these messages. The fold is told of it, or not, and may read the log first. */
const write = fc.record({
  messages: fc.oneof(
    fc.constant(["run.1"]),
    fc.array(fc.constantFrom("run.1", "run.2"), { minLength: 1, maxLength: 3 }),
  ),
  told: fc.constantFrom(true, true, true, false),
  reads: fc.constantFrom(false, false, false, true),
});

onBothStores("a run's own fold", ({ open }) => {
  test("is the view that the log gives, whichever writes it was told of", async () => {
    const store = await open();
    onTestFinished(() => store.close());
    let threads = 0;

    const holds = fc.asyncProperty(fc.array(write, { maxLength: 20 }), async (writes) => {
      const thread = `t${threads++}`;
      const documents = new Map();
      const events = encoded([start("run.1"), start("run.2")]);
      const lease = { token: "mine", ms: 60_000, ifExpired: false };
      await store.commit(thread, { id: thread, revision: 0, record: "r", events, documents, hints: [], lease });
      const fold = new Fold(store, thread);
      for (const [index, { messages, told, reads }] of writes.entries()) {
        const deltas = messages.map((message_id) => ({
          type: "text.delta",
          payload: { message_id, text: `${index} ` },
        }));
        const append = { lease: "mine", number: index + 1, events: encoded(deltas), debug: [], notes: [], documents };
        const end = await store.append(thread, append);
        if (reads) await fold.current();
        if (told) fold.add("run", deltas, end);
      }
      expect(await fold.current()).toEqual(await new Fold(store, thread).current());
    });

    await fc.assert(holds, { seed: 1 });
  });
});
