import { ProtocolError } from "threadwire/client";
import { timeOf } from "./time.ts";

// The gateway words its refusals for a programmer, with ids and the names of options. These are for a person.

const LIMITS: Record<string, string> = {
  queue_length: "The queue is full. Wait for an answer, or remove a queued message.",
  active_runs: "Too many of your threads are busy. Wait for one to finish, or stop one.",
  frame_bytes: "That is too long to send. Shorten it, or attach it as a file.",
  queue_bytes: "The queue has no room for that. Wait for an answer, or remove a queued message.",
  uploads: "Too many files are being sent at once. Try again in a moment.",
  upload_ms: "The file took too long to send.",
  attachment_bytes: "That file is too large.",
  thread_bytes: "This thread has no room for more files. Start a new one.",
  stored_bytes: "You have no room for more files. Delete a thread that holds some.",
  schedules: "You have too many schedules. Cancel one.",
  connections: "You have too many tabs open. Close one.",
  subscriptions: "This tab follows too many threads. Reload it.",
};

const CODES: Record<Exclude<ProtocolError["code"], "bad_request">, string> = {
  unauthenticated: "Your sign-in has run out.",
  forbidden: "You are not allowed to do that.",
  not_found: "That is no longer there. It may have been deleted in another tab.",
  busy: "An answer is still being written. Wait for it or stop it, and try again.",
  conflict: "The thread has moved on in the meantime.",
  confirmation_required: "That would leave behind something that a tool has done.",
  limit: "That is more than the gateway takes.",
  rate_limited: "That was too much at once. Try again in a moment.",
  unavailable: "The gateway cannot be reached. Try again in a moment.",
  internal: "Something went wrong in the gateway. Its log has the cause.",
};

/** The user took the command back, so there is nothing to tell them. */
export function isWithdrawal(error: unknown): boolean {
  return error instanceof ProtocolError && error.details?.withdrawn === true;
}

export function wordsFor(error: unknown): string {
  if (!(error instanceof ProtocolError)) return error instanceof Error ? error.message : String(error);
  const { code, message, details } = error;
  if (details?.files_lost) return message;
  if (details?.limit === "budget" && typeof details.renews_at === "string")
    return `Your budget is used up. It renews ${timeOf(details.renews_at)}.`;
  // The application's own `Auth` handler wrote this one for its users.
  if (code === "forbidden" && details?.status) return message;
  if (code === "bad_request") return aboutField(message);
  return (code === "limit" && LIMITS[String(details?.limit)]) || CODES[code] || message;
}

/** Keeps what is wrong with a field, and drops the path by which the protocol reaches it. */
function aboutField(message: string): string {
  const fields = /takes no messages.*with: (.*)\.$/.exec(message)?.[1];
  if (fields) return `This graph takes no messages. It takes: ${fields}.`;
  const unlisted = /^Clients may not set "\w+\.(.*?)"/.exec(message)?.[1];
  if (unlisted) return `This graph does not take “${unlisted}”.`;
  return message.replace(/^(?:In \w+, t|T)he field "(.*?)"/, (_, path: string) => {
    const own = path.replace(/^input\.|^answers\.[^.]+\.\d+\.?(decisions\.\d+\.)?(edited_?action\.args\.)?/i, "");
    return own ? `“${own}”` : "The answer";
  });
}
