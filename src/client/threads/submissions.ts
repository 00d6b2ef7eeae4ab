import type { Params } from "../../protocol/commands.ts";
import type { ProtocolError } from "../../protocol/errors.ts";
import type { ThreadView } from "../../protocol/view.ts";

export interface WithFiles {
  /** Files to upload and attach to the message. `pending` shows their progress, and `withdraw` stops them. */
  files?: Blob[];
}

export type SendParams = Omit<Params<"enqueue">, "thread_id"> & WithFiles;

/** A message that this client has sent, from then until its run ends. */
export interface Submission {
  /** The command's key, which `retry`, `dismiss` and `client.withdraw` take. */
  key: string;
  params: SendParams;
  /** "sending" lasts until the gateway replies, through any upload or outage. */
  status: "sending" | "accepted" | "queued" | "started" | "failed";
  run_id?: string;
  error?: ProtocolError;
}

/**
 * The submissions as the view shows them, less those whose run has ended. If none has changed, it gives the same array.
 */
export function placed(submissions: Submission[], view: ThreadView | null): Submission[] {
  const after = view ? submissions.flatMap((submission) => place(submission, view) ?? []) : submissions;
  return after.length === submissions.length && after.every((each, at) => each === submissions[at])
    ? submissions
    : after;
}

function place(submission: Submission, { queue, run, status, messages }: ThreadView): Submission | undefined {
  const { key, params, run_id } = submission;
  const as = (status: Submission["status"], run_id: string) =>
    submission.status === status ? submission : { key, params, status, run_id };
  // The event can come before the reply.
  const entry = queue.find((entry) => entry.key === key);
  if (entry) return as("queued", entry.run_id);
  if (run_id && messages.some((message) => message.kind === "user" && message.merged_from === run_id)) return undefined;
  if (run && run.run_id === run_id) return status === "idle" ? undefined : as("started", run_id);
  if (submission.status === "queued" || submission.status === "started") return undefined;
  return run_id && messages.some((message) => message.run_id === run_id) ? undefined : submission;
}
