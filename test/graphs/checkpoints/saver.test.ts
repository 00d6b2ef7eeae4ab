import { BaseCheckpointSaver } from "@langchain/langgraph";
import { deltaChannelHistoryTests, validate } from "@langchain/langgraph-checkpoint-validation";
import { nanoid } from "nanoid";
import { Journal } from "../../../src/graphs/journal/journal.ts";
import { Lease } from "../../../src/sessions/execution/lease.ts";
import { Writer } from "../../../src/sessions/execution/writer.ts";
import { onBothStores } from "../../support/stores.ts";
import { withSaver } from "../../support/values.ts";

/**
 * The suite expects one saver for all threads, and ours serves one run. This opens a run for each thread, and makes a
 * new saver for every call, so that each answer comes from the store.
 */
class AllThreads extends BaseCheckpointSaver {
  runs = new Map();

  constructor(store) {
    super();
    this.store = store;
  }

  async commit(thread, fields) {
    const { revision } = await this.store.read(thread);
    await this.store.commit(thread, {
      id: nanoid(),
      revision,
      record: "{}",
      events: [],
      documents: new Map(),
      hints: [],
      ...fields,
    });
  }

  async open(thread) {
    const lease = new Lease(this.store, thread, nanoid(), 600_000);
    await this.commit(thread, { lease: { token: lease.token, ms: 600_000, ifExpired: false } });
    return { lease, writer: new Writer(this.store, thread, "run", lease, () => {}) };
  }

  async use(config, call) {
    const thread = config.configurable?.thread_id ?? "none";
    if (!this.runs.has(thread)) this.runs.set(thread, await this.open(thread));
    const { writer } = this.runs.get(thread);
    const journal = new Journal(await this.store.notes(thread), (note) => writer.note(note));
    const result = await withSaver(writer, journal, call);
    await writer.stored();
    return result;
  }

  getTuple(config) {
    return this.use(config, (saver) => saver.getTuple(config));
  }

  put(config, ...rest) {
    return this.use(config, (saver) => saver.put(config, ...rest));
  }

  putWrites(config, ...rest) {
    return this.use(config, (saver) => saver.putWrites(config, ...rest));
  }

  getDeltaChannelHistory(options) {
    return this.use(options.config, (saver) => saver.getDeltaChannelHistory(options));
  }

  async *list({ configurable }, options) {
    const tuples = [];
    for (const thread_id of configurable.thread_id ? [configurable.thread_id] : this.runs.keys()) {
      const config = { configurable: { ...configurable, thread_id } };
      await this.use(config, async (saver) => {
        for await (const tuple of saver.list(config, options)) tuples.push(tuple);
      });
    }
    yield* tuples.slice(0, options?.limit);
  }

  deleteThread(thread) {
    return this.commit(thread, { eraseFor: 60_000 });
  }
}

onBothStores("LangGraph's validation suite", ({ open }) => {
  const initializer = {
    checkpointerName: "threadwire",
    createCheckpointer: async () => new AllThreads(await open()),
    async destroyCheckpointer({ runs, store }) {
      for (const { lease } of runs.values()) lease.release();
      await store.close();
    },
  };
  validate(initializer);
  deltaChannelHistoryTests(initializer);
});
