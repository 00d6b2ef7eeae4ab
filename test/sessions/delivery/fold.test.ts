import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { encodeEvent } from "../../../src/sessions/delivery/codec.ts";
import { Fold } from "../../../src/sessions/delivery/fold.ts";
import { onBothStores } from "../../support/stores.ts";

const start = (message_id) => ({ type: "text.start", payload: { message_id, channel: "answer", node: "chat" } });
const encoded = (events) => events.map(({ type, payload }) => encodeEvent("run", type, payload));

/** An append or a commit of deltas to these messages. The fold is told of it, or not, and may read the log first. */
const write = fc.record({
  messages: fc.oneof(
    fc.constant(["run.1"]),
    fc.array(fc.constantFrom("run.1", "run.2"), { minLength: 1, maxLength: 3 }),
  ),
  commits: fc.constantFrom(false, false, false, true),
  told: fc.constantFrom(true, true, true, false),
  reads: fc.constantFrom(false, false, false, true),
});

onBothStores("a run's own fold", ({ open }) => {
  test("is the view that the log gives, whichever writes it was told of", async () => {
    const store = await open();
    onTestFinished(() => store.close());
    let threads = 0;

    const holds = fc.asyncProperty(fc.array(write, { maxLength: 20 }), fc.boolean(), async (writes, knowsHead) => {
      const thread = `t${threads++}`;
      const documents = new Map();
      const events = encoded([start("run.1"), start("run.2")]);
      const lease = { token: "mine", ms: 60_000, ifExpired: false };
      let [revision, number] = [0, 0];
      const commit = (fields) =>
        store.commit(thread, {
          id: `${thread}.${revision}`,
          revision: revision++,
          record: "r",
          documents,
          hints: [],
          ...fields,
        });
      let end = await commit({ events, lease });
      const fold = new Fold(store, thread);
      for (const [index, { messages, commits, told, reads }] of writes.entries()) {
        const deltas = messages.map((message_id) => ({
          type: "text.delta",
          payload: { message_id, text: `${index} ` },
        }));
        const append = { lease: "mine", events: encoded(deltas), debug: [], notes: [], documents };
        end = await (commits
          ? commit({ events: append.events })
          : store.append(thread, { ...append, number: ++number }));
        if (reads) await fold.current();
        if (told && commits) fold.addEncoded(append.events, end);
        else if (told) fold.add("run", deltas, end);
      }
      expect(await fold.current(knowsHead ? end.seq : undefined)).toEqual(await new Fold(store, thread).current());
    });

    await fc.assert(holds, { seed: 1 });
  });
});
