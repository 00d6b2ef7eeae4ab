import { isDeepStrictEqual } from "node:util";
import { OFFER } from "../../protocol/frontend-tools.ts";
import { isFields } from "../../protocol/parse.ts";
import type { Fields, Message, ThreadView } from "../../protocol/view.ts";
import { sameData } from "../../sessions/attachments/stand-in.ts";
import type { DialectChannel, GraphTerms } from "../dialect.ts";
import { sawEnd, uiId } from "./messages.ts";
import type { RunRequest } from "./request.ts";

// A client posts its whole state with each request. A field can differ from the thread's because the page changed it,
// or because the page is out of date. The client's messages tell which state it was last sent.

/** The fields of a client's state that are not the graph's to take from there. */
const NOT_STATE = ["messages", "tools", "copilotkit", OFFER];

/** The fields that the page itself has changed, of those that it may set. */
export async function changedState(
  channel: DialectChannel,
  terms: GraphTerms,
  request: RunRequest,
  view: ThreadView | undefined,
): Promise<Fields> {
  const differing = Object.entries(isFields(request.state) ? request.state : {}).filter(
    ([field, value]) => !NOT_STATE.includes(field) && terms.takes(field) && !sameData(view?.values[field], value),
  );
  if (!view || differing.length === 0) return Object.fromEntries(differing);

  const { run, exactly } = lastSeen(request, view);
  const latest = exactly && run === view.run?.run_id;
  const known = latest ? view.values : run === undefined ? {} : await channel.valuesAfter(view.thread_id, run);
  // A client that left in the middle of a run may hold any of that run's values, so it can change only what the run left alone.
  const isChanged = ([field, value]: [string, unknown]) =>
    exactly ? !sameData(known[field], value) : isDeepStrictEqual(known[field], view.values[field]);
  return Object.fromEntries(differing.filter(isChanged));
}

/** Whether the thread is idle, and the client has its last message. */
export function isUpToDate(request: RunRequest, { status, messages }: ThreadView): boolean {
  const last = messages.findLast(isPosted);
  return status === "idle" && (!last || request.messages.some(({ id }) => id === uiId(last)));
}

/** The last run that the client followed to its end or its pause, and whether it has seen nothing of a later one. */
function lastSeen(request: RunRequest, view: ThreadView): { run: string | undefined; exactly: boolean } {
  const sent = new Map(request.messages.map((message) => [message.id, message]));
  const posted = view.messages.filter(isPosted);
  const last = posted.findLast((message) => sent.has(uiId(message)));
  if (!last) return { run: undefined, exactly: false };

  const { run_id } = last;
  const ofRun = posted.filter((message) => message.run_id === run_id);
  const status = view.run?.run_id === run_id ? view.status : "idle";
  const asked = ofRun.find(({ kind }) => kind === "user");
  const hasAll = last === ofRun.at(-1) && (last.kind !== "text" || sent.get(uiId(last))!.content === last.text);
  // The mark comes with a run's last state. A paused run has none yet, and a client with no version does not keep it.
  const goesByMark = asked && status === "idle" && request.protocolVersion;
  const whole = goesByMark
    ? sawEnd(sent.get(uiId(asked)) ?? {}, run_id)
    : hasAll && ["idle", "paused"].includes(status);
  return whole
    ? { run: run_id, exactly: true }
    : { run: posted[posted.indexOf(ofRun[0]!) - 1]?.run_id, exactly: false };
}

/** Whether clients send the message back. They leave activity out, and may leave reasoning out. */
function isPosted(message: Message): boolean {
  return (
    message.kind === "user" || message.kind === "tool" || (message.kind === "text" && message.channel === "answer")
  );
}
