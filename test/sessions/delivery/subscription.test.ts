import { expect, onTestFinished, test } from "vitest";
import { FanOut } from "../../../src/sessions/delivery/fan-out.ts";
import { Subscription } from "../../../src/sessions/delivery/subscription.ts";
import { onBothStores } from "../../support/stores.ts";

/** A subscription to a log of two events. Its feed hears only the batches that the test hands on. */
async function following(open) {
  const store = await open();
  onTestFinished(() => store.close());
  const batches = [];
  await store.watch("t", "user", (batch) => batches.push(batch));
  let revision = 0;
  const write = async () => {
    const commit = { id: `c${revision}`, revision, record: "r", documents: new Map(), hints: [] };
    await store.commit("t", { ...commit, events: ['+run.1 "x"'] });
    revision++;
    await expect.poll(() => batches).toHaveLength(revision);
  };
  await write();
  await write();

  const feed = new FanOut("t", "user", () => {});
  const feeds = { follow: async (_thread, _log, follower) => (feed.followers.add(follower), () => feed.close()) };
  const reads = [];
  const pod = { store: { range: (...asked) => (reads.push(asked), store.range(...asked)) } };
  const sent = [];
  const sink = { full: false, send: ({ frames }) => sent.push(...frames.map(({ text }) => JSON.parse(text).seq)) };
  const subscription = await Subscription.open(pod, feeds, { thread_id: "t", after_seq: 0 }, { sink });
  onTestFinished(() => subscription.close());
  subscription.start();
  await expect.poll(() => sent).toEqual([1, 2]);
  reads.length = 0;
  const readHead = async () => (await store.range("t", "user", 0, 0)).head;
  return { feed, batches, write, reads, sent, readHead };
}

onBothStores("a subscription", ({ open }) => {
  test("takes the rest of a batch that its last page reached into, without reading again", async () => {
    const { feed, batches, write, reads, sent } = await following(open);
    await write();

    feed.hear(batches[1]);
    feed.hear({ previousAt: 0, entries: batches.flatMap(({ entries }) => entries) });

    expect(sent).toEqual([1, 2, 3]);
    expect(reads).toEqual([]);
  });

  test("takes nothing from a batch in which its own event has another time", async () => {
    const { feed, batches, write, reads, sent } = await following(open);
    await write();

    const entries = batches.flatMap((batch) => batch.entries.map((entry) => ({ ...entry, at: entry.at + 1 })));
    feed.hear({ previousAt: 0, entries });

    expect(sent).toEqual([1, 2]);
    expect(reads).toHaveLength(1);
  });

  test("gets a last event whose notification was lost", async () => {
    const { feed, write, sent, readHead } = await following(open);
    await write();

    await feed.checkIfSilent(readHead);

    await expect.poll(() => sent).toEqual([1, 2, 3]);
  });

  test("is not sent to the store while news flows", async () => {
    const { feed, batches, write, reads, sent, readHead } = await following(open);
    await write();
    await write();

    const checked = feed.checkIfSilent(readHead);
    feed.hear(batches[2]);
    await checked;

    expect(sent).toEqual([1, 2, 3]);
    expect(reads).toEqual([]);
  });
});
