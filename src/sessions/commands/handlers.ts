import type { ChangeType, Command, Params, Result } from "../../protocol/commands.ts";
import type { TraceParent } from "../../telemetry/tracing.ts";
import type { Principal } from "../access/access.ts";
import type { Draft } from "../state/draft.ts";
import { listedReceiver } from "../webhooks/receivers.ts";
import { resume } from "./approvals.ts";
import { forDialect } from "./dialect.ts";
import { fork, switchBranch } from "./fork.ts";
import { cancel, clear, dequeue, edit, enqueue, steer } from "./queue.ts";
import { schedule, unschedule } from "./schedule.ts";
import { setState } from "./set-state.ts";
import { create, remove, update } from "./thread.ts";

/** It reads and writes the draft and nothing else, as it runs again whenever the commit conflicts. */
type Handler<Type extends ChangeType> = (
  draft: Draft,
  params: Params<Type>,
  principal: Principal,
) => Result<Type> | Promise<Result<Type>>;

const handlers: { [Type in ChangeType]: Handler<Type> } = {
  create,
  update,
  delete: remove,
  enqueue,
  edit,
  steer,
  dequeue,
  clear,
  cancel,
  resume,
  fork,
  switch: switchBranch,
  set_state: setState,
  schedule,
  unschedule,
};

/** Runs a command's handler, and does what holds for every command. Runs that it queues join `trace`. */
export async function handle(
  draft: Draft,
  // Only a dialect can name a webhook, as no client's command has this field.
  command: Command<ChangeType> & { webhook?: string },
  principal: Principal,
  trace: TraceParent | undefined,
): Promise<object> {
  const events = draft.events.length;
  const queued = new Set(draft.live?.queue);
  const webhook = command.webhook === undefined ? undefined : listedReceiver(draft.settings.webhooks, command.webhook);
  draft.asker = principal;
  const result = await forDialect(draft, command, principal, (each) =>
    (handlers[each.type] as Handler<ChangeType>)(draft, each, principal),
  );
  for (const entry of draft.live?.queue ?? []) if (!queued.has(entry)) Object.assign(entry, { trace, webhook });
  if (webhook && command.type === "resume") draft.record.active!.webhook = webhook;
  if (draft.live && draft.events.length > events) draft.touch();
  return result;
}
