import { setTimeout as sleep } from "node:timers/promises";

const PATHS = ["chat", "chat", "tool", "ask", "nested"];

/** Someone with one thread open in two tabs. `record` is all that the checker learns of them. */
export class User {
  #links;
  #random;
  #tabs = [];
  #count = 0;

  constructor(thread_id, links, random) {
    this.#links = links;
    this.#random = random;
    this.record = { thread_id, commands: [], tabs: [] };
  }

  async begin() {
    await this.#send("create", { graph: "agent" });
    this.#tabs = this.#links.map((link) => link.open(this.record.thread_id));
    this.record.tabs = this.#tabs.map((tab) => tab.frames);
  }

  get deleted() {
    return this.record.commands.some(({ command, reply }) => command.type === "delete" && reply.ok);
  }

  /** The last event that each tab has seen. */
  get cursors() {
    return this.#tabs.map((tab) => tab.view?.seq);
  }

  async move() {
    if (this.#view?.status === "paused" && this.#random.pick([true, true, true, false])) return this.answer(this.#view);
    const { say, stop, overrule, queue, fork, rename, reload, browse, leave } = this.#moves;
    const common = [say, say, say, stop, overrule, queue, fork, fork, this.#moves.switch, rename, reload, browse];
    return this.#random.pick([...common, ...common, ...common, ...common, leave])();
  }

  async answer({ messages }) {
    const approval = messages.findLast((message) => message.status === "pending" && message.kind === "approval");
    if (approval) await this.#send("resume", { run_id: approval.run_id, answers: { [approval.id]: this.#unique() } });
  }

  #moves = {
    say: () => this.#say(),
    stop: async () => {
      const run_id = await this.#say();
      await this.#hesitate();
      await this.#send("cancel", { run_id, clear_queue: this.#random.pick([false, false, true]) });
    },
    overrule: async () => {
      await this.#say();
      await this.#hesitate();
      await this.#say({ on_busy: this.#random.pick(["interrupt", "rollback", "reject"]) });
    },
    queue: async () => {
      await this.#say();
      const second = await this.#say({ expires_in_ms: this.#random.pick([500, 60_000]) });
      await this.#send("edit", { run_id: second, text: this.#question() });
      await (this.#random.pick([true, false]) ? this.#send("dequeue", { run_id: second }) : this.#send("clear"));
    },
    fork: async () => {
      const message = this.#random.pick(this.#view?.messages.filter(({ kind }) => kind !== "approval") ?? []);
      const edit = message?.kind === "user" && this.#random.pick([{}, { text: this.#question() }]);
      if (message) await this.#send("fork", { message_id: message.id, ...edit });
    },
    switch: async () => {
      const message_id = this.#random.pick(this.#view?.messages.flatMap((each) => each.alternatives?.ids ?? []) ?? []);
      if (message_id) await this.#send("switch", { message_id });
    },
    rename: () => this.#send("update", { title: this.#unique(), archived: this.#random.pick([false, false, true]) }),
    reload: async () => {
      await this.#say();
      await this.#hesitate();
      this.#links[1].reload(this.#tabs[1]);
    },
    browse: async () => {
      const read = this.#random.pick([{ type: "history", thread_id: this.record.thread_id }, { type: "list" }]);
      for (const command of [{ type: "ping" }, { ...read, limit: 5 }])
        this.record.commands.push({ command, reply: await this.#links[0].send(command) });
    },
    leave: async () => {
      await this.#say();
      await this.#hesitate();
      await this.#send("delete");
    },
  };

  get #view() {
    return this.#tabs[0].view;
  }

  async #say(fields) {
    return (await this.#send("enqueue", { text: this.#question(), ...fields }))?.run_id;
  }

  async #send(type, fields) {
    const command = { type, thread_id: this.record.thread_id, key: this.#unique(), ...fields };
    const seen = this.#tabs[0]?.view?.seq ?? 0;
    const reply = await this.#random.pick(this.#links).send(command);
    this.record.commands.push({ command, reply, seen });
    return reply.result;
  }

  #hesitate() {
    return sleep(this.#random.between(0, 1200));
  }

  #question() {
    return `${this.#random.pick(PATHS)} ${this.#unique()}`;
  }

  #unique() {
    return `#${++this.#count}`;
  }
}
