import { nanoid } from "nanoid";
import type { Command, Params, Result } from "../protocol/commands.ts";
import type { ThreadView } from "../protocol/view.ts";
import { permit, type Action, type Principal } from "./access.ts";
import { resume } from "./approvals.ts";
import { Chores } from "./chores.ts";
import { list } from "./directory.ts";
import { noSuchThread, type Draft } from "./draft.ts";
import { Feeds } from "./feeds.ts";
import { fork, switchBranch } from "./fork.ts";
import { history } from "./history.ts";
import { digest, once } from "./keys.ts";
import type { Pod } from "./pod.ts";
import { cancel, clear, dequeue, edit, enqueue } from "./queue.ts";
import { Runner } from "./runner.ts";
import type { Sink } from "./sink.ts";
import { Subscription } from "./subscription.ts";
import { create, remove, update } from "./thread.ts";
import { Fold, snapshotOf } from "./view.ts";

type ChangeType =
  "create" | "update" | "delete" | "enqueue" | "edit" | "dequeue" | "clear" | "cancel" | "resume" | "fork" | "switch";
type Rule<Type extends ChangeType> = (
  draft: Draft,
  params: Params<Type>,
  principal: Principal,
) => Result<Type> | Promise<Result<Type>>;

const rules: { [Type in ChangeType]: Rule<Type> } = {
  create,
  update,
  delete: remove,
  enqueue,
  edit,
  dequeue,
  clear,
  cancel,
  resume,
  fork,
  switch: switchBranch,
};

/** The commands that mean the same on any transport. */
export type ThreadCommand = Command<ChangeType | "list" | "history">;

/** One pod's threads, for callers that know who is asking. */
export class Sessions {
  readonly #pod: Pod;
  readonly #chores: Chores;
  readonly #runner: Runner;
  readonly #feeds: Feeds;

  constructor(pod: Pod) {
    this.#pod = pod;
    this.#chores = new Chores(pod.log);
    this.#runner = new Runner(pod, this.#chores);
    this.#feeds = new Feeds(pod.store);
  }

  async execute(principal: Principal, command: ThreadCommand): Promise<object> {
    const { threads } = this.#runner;
    if (command.type === "list") return list(this.#pod.store, threads, principal, command);
    if (command.type === "history") return history(await this.#open(principal, command.thread_id, "read"), command);
    const thread = command.thread_id ?? (command.key === undefined ? nanoid() : digest([principal.id, command.key]));
    return threads.change(thread, (draft) =>
      once(draft, principal, command, async () => {
        if (command.type !== "create") await permit(principal, draft, "write");
        const events = draft.events.length;
        const result = await (rules[command.type] as Rule<ChangeType>)(draft, command, principal);
        if (draft.live && draft.events.length > events) draft.touch();
        return result;
      }),
    );
  }

  async view(principal: Principal, thread: string): Promise<ThreadView> {
    await this.#open(principal, thread, "read");
    const view = await new Fold(this.#pod.store, thread).current();
    if (!view) throw noSuchThread(thread);
    return snapshotOf(view);
  }

  /** `principal` is asked each time that access is checked, as a connection can renew its token. */
  async subscribe(
    principal: () => Principal,
    params: Params<"subscribe">,
    sink: Sink,
    ended: () => void,
  ): Promise<Subscription> {
    const permit = () => this.#open(principal(), params.thread_id, params.view === "debug" ? "debug" : "read");
    await permit();
    return Subscription.open(this.#pod, this.#feeds, params, { sink, permit, ended });
  }

  /** Hands this pod's runs over. Commands and subscriptions go on working. */
  drain(ms: number): Promise<void> {
    return this.#runner.drain(ms);
  }

  async close(): Promise<void> {
    this.#feeds.close();
    await this.#chores.done();
  }

  async #open(principal: Principal, thread: string, action: Action): Promise<Draft> {
    const draft = await this.#runner.threads.read(thread);
    await permit(principal, draft, action);
    return draft;
  }
}
