import type { ThreadView } from "../../../protocol/view.ts";
import type { DialectChannel } from "../../dialect.ts";
import { isEmpty, refuseFields } from "../request.ts";
import { laterInput } from "../input.ts";
import type { RunRequest } from "./run-request.ts";

/**
 * The fields of the command `schedule` for a run that starts later: after some seconds, or again and again. Such a run
 * starts from wherever its thread then stands, so it can only bring input.
 */
export async function laterRun(
  channel: DialectChannel,
  request: RunRequest,
  view: ThreadView | undefined,
  repeats: boolean,
) {
  const { open, graph, resume, update, goto, checkpoint, remember, config, saved, strategy, webhook } = request;
  refuseFields({ command: resume !== undefined || update !== undefined || goto.length > 0, checkpoint }, [
    "command",
    "checkpoint",
  ]);
  const remembered = remember && view && (await channel.remembered(view.thread_id));
  const context = { ...remember?.defaults, ...remembered, ...remember?.fields, ...request.context };
  return {
    input: laterInput(request.input ?? {}, { graph, open: open || channel.authored, repeats }),
    context: isEmpty(context) ? undefined : context,
    config,
    assistant_id: saved,
    on_busy: strategy,
    webhook,
  };
}
