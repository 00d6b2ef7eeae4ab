import { within } from "../../async/timeout.ts";
import type { Job, ServedGraph } from "../../graphs/port.ts";
import { callerOf } from "../access/authorship.ts";
import { messagesOfRun } from "../delivery/fold.ts";
import { hookedThread, type User } from "../hooks.ts";
import { withFiles } from "../input/files.ts";
import { ANSWER_MS } from "../state/consultations.ts";
import { documentNames, type Active, type Occasion, type RunRequest } from "../state/record.ts";
import { LeaseLost } from "./lease.ts";
import type { LeasedThread } from "./leased-thread.ts";

/** A stopped run's credentials only serve to build its graph for settling, so the Stop does not wait long for them. */
const STOPPED_MS = 500;

/** Reads what a graph needs to begin a run or go on with it. A request whose text is `known` saves a read. */
export async function loadJob(
  thread: LeasedThread,
  { id, base }: Active,
  occasion: Occasion,
  graph: ServedGraph | undefined,
  known?: string | null,
): Promise<Job> {
  const first = occasion === "start";
  const [[text], notes, view] = await Promise.all([
    known ? [known] : thread.writer.documents([documentNames.request(id)]),
    first ? [] : thread.notes(),
    first ? (graph?.showsValues ? thread.view.asWritten() : null) : thread.view.current(),
  ]);
  if (!text) throw new LeaseLost("the thread is gone");
  const request = JSON.parse(text) as RunRequest;
  const { input, context, user, config, goto, assistantId, headers } = request;
  const asker = user ?? { identity: thread.claimed.owner, permissions: [] };
  thread.hasHeaders = headers !== undefined;
  // If a firing were lost with Redis after its run had begun, the schedule would fire again.
  if (request.origin === "schedule" && occasion !== "stop") await thread.writer.durable();
  await thread.meter.open(asker.identity, request.budget, first);
  return {
    threadId: thread.id,
    runId: id,
    input: input && (await withFiles(thread.writer, input)),
    context,
    user,
    config,
    goto,
    assistantId,
    headers,
    caller: callerOf(id, thread.claimed.graph, thread.claimed.owner, request),
    ...(await credentialsFor(thread, asker, occasion === "stop" ? STOPPED_MS : ANSWER_MS)),
    start: base.start,
    siblings: base.fork?.siblings,
    notes,
    messages: messagesOfRun(view, id),
    values: view?.values ?? {},
    holds: config?.stream_mode && (view ?? (await thread.view.asWritten())).holds,
  };
}

async function credentialsFor(
  { host, id, claimed }: LeasedThread,
  user: User,
  ms: number,
): Promise<Pick<Job, "credentials" | "refusal">> {
  if (!host.hooks.credentials) return {};
  try {
    const asked = structuredClone({ user, thread: hookedThread(id, claimed), graph: claimed.graph });
    const given = await within(ms, "The option credentials", host.hooks.credentials(asked));
    if (given !== undefined && typeof given !== "object")
      throw new Error(
        "The option credentials must give an object, such as { token }. LangChain would trace a plain value.",
      );
    // Only JSON reaches a graph in another process, so a graph in this one gets the same.
    return given === undefined ? {} : { credentials: JSON.parse(JSON.stringify(given)) };
  } catch (cause) {
    const message = "The agent could not get the credentials that it needs.";
    return { refusal: { status: "failed", code: "credentials", message, cause } };
  }
}
