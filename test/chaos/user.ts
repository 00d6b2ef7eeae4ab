import { createHash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";

const PATHS = ["chat", "chat", "tool", "delegate", "ask", "nested"];
const UPLOAD_MS = 4000;

/** Someone with one thread open in two tabs. `record` is all that the checker learns of them. */
export class User {
  #url;
  #links;
  #random;
  #tabs = [];
  #count = 0;
  /** When the last upload was sent and answered. */
  #uploaded;

  constructor(thread_id, url, links, random) {
    this.#url = url;
    this.#links = links;
    this.#random = random;
    this.record = { thread_id, commands: [], tabs: [] };
  }

  async begin() {
    await this.#send("create", { graph: "agent" });
    this.#tabs = this.#links.map((link) => link.open(this.record.thread_id));
    this.record.tabs = this.#tabs.map((tab) => tab.frames);
  }

  /** The user has deleted the thread, or a failover has undone its creation. */
  get gone() {
    return this.record.commands.some(({ command, reply }) =>
      reply.ok ? command.type === "delete" : reply.error.message.startsWith("There is no thread"),
    );
  }

  /** Whether each tab has come to the same event as this view. */
  hasSeen({ seq, occurred_at }) {
    return this.#tabs.every(({ view }) => view?.seq === seq && view.occurred_at === occurred_at);
  }

  nudge() {
    this.record.nudged = true;
    return this.#send("update", { title: this.#unique() });
  }

  async move() {
    if (this.#view?.status === "paused" && this.#random.pick([true, true, true, false])) return this.answer(this.#view);
    const { say, stop, overrule, queue, steer, attach, schedule, fork, rename, reload, browse, leave } = this.#moves;
    const common = [
      say,
      say,
      say,
      stop,
      overrule,
      queue,
      steer,
      steer,
      attach,
      schedule,
      fork,
      fork,
      this.#moves.switch,
      rename,
      reload,
      browse,
    ];
    return this.#random.pick([...common, ...common, ...common, ...common, leave])();
  }

  async answer({ messages }) {
    const approval = messages.findLast((message) => message.status === "pending" && message.kind === "approval");
    if (approval) await this.#send("resume", { run_id: approval.run_id, answers: { [approval.id]: this.#unique() } });
  }

  /** Ends the schedules that would go on for ever. One that is overdue stays, as it has yet to show that it fires. */
  async endRepeats({ schedules = [] }) {
    for (const { schedule_id, cron, next_at } of schedules)
      if (cron && Date.parse(next_at) > Date.now()) await this.#send("unschedule", { schedule_id });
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
    steer: async () => {
      const run_id = await this.#say({ text: this.#question(["tool", "delegate", "ask"]) });
      await this.#hesitate();
      const how = this.#random.pick(["send", "send", "attach", "promote"]);
      if (how === "promote") await this.#send("steer", { run_id: await this.#say() });
      else await this.#say({ on_busy: "steer", ...(how === "attach" && (await this.#withFile())) });
      if (this.#random.pick([true, true, true, false])) return;
      await this.#hesitate();
      await this.#send("cancel", { run_id });
    },
    attach: async () => this.#say(await this.#withFile()),
    schedule: async () => {
      const soon = { after_ms: Math.round(this.#random.between(0, 2500)) };
      const when = this.#random.pick([soon, soon, soon, { cron: "* * * * *" }]);
      const { schedule_id } = (await this.#send("schedule", { text: this.#question(), ...when })) ?? {};
      if (!schedule_id || this.#random.pick([true, true, true, false])) return;
      await this.#hesitate();
      await this.#send("unschedule", { schedule_id });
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
    // A refused message has no run, and what the user then does with it names one that does not exist.
    return (await this.#send("enqueue", { text: this.#question(), ...fields }))?.run_id ?? "none";
  }

  /** A question with a picture that has been uploaded, in place of `text`. */
  async #withFile() {
    const { thread_id } = this.record;
    const question = this.#question();
    const body = createHash("shake256", { outputLength: 30_000 })
      .update(thread_id + question)
      .digest();
    const text = `${question} file ${createHash("sha1").update(body).digest("hex")}`;
    for (let tries = 0; tries < 10; tries++, await sleep(200)) {
      const sentAt = Date.now();
      const request = {
        method: "POST",
        headers: { "content-type": "image/png" },
        body,
        signal: AbortSignal.timeout(UPLOAD_MS),
      };
      const { attachment_id } = await fetch(`${this.#url}/v1/threads/${thread_id}/attachments`, request)
        .then((response) => response.json())
        .catch(() => ({}));
      this.#uploaded = { sentAt, repliedAt: Date.now() };
      const content = [
        { type: "text", text },
        { type: "attachment", attachment_id },
      ];
      if (attachment_id) return { text: undefined, input: { messages: [{ role: "user", content }] } };
    }
    return {};
  }

  async #send(type, fields) {
    const command = { type, thread_id: this.record.thread_id, key: this.#unique(), ...fields };
    const seen = this.#tabs[0]?.view?.seq ?? 0;
    const sentAt = Date.now();
    const reply = await this.#random.pick(this.#links).send(command);
    this.record.commands.push({
      command,
      reply,
      seen,
      sentAt,
      repliedAt: Date.now(),
      uploaded: fields?.input && this.#uploaded,
    });
    return reply.result;
  }

  #hesitate() {
    return sleep(this.#random.between(0, 1200));
  }

  #question(paths = PATHS) {
    return `${this.#random.pick(paths)} ${this.#unique()}`;
  }

  #unique() {
    return `#${++this.#count}`;
  }
}
