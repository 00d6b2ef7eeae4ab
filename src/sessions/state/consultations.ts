import { within } from "../../async/timeout.ts";

/** How long the application's code gets to answer, wherever the gateway waits for it. */
export const ANSWER_MS = 10_000;
/** Most answers come at once, and keeping the thread's mutex for them spares the commands behind a conflict. */
const HOLD_MS = 20;

/**
 * What the handler of one change asks of the application's code, such as a graph's validators. That code may be slow,
 * so the handler does not hold the thread's mutex while it waits for it. If the thread changes meanwhile, the commit
 * conflicts, and the handler runs again with the answers that it already has.
 */
export class Consultations {
  /** Releases the thread's mutex, if the handler holds it. */
  release = () => {};
  #answers: Map<string, Promise<unknown>> | undefined;

  /** Asks once for each `what`, however often the handler runs. */
  once<Answer>(what: string, ask: () => Answer | Promise<Answer>): Promise<Answer> {
    const answers = (this.#answers ??= new Map());
    if (!answers.has(what)) answers.set(what, this.anew(what, ask));
    return answers.get(what) as Promise<Answer>;
  }

  /** For an answer that depends on the thread's state, and so cannot be used again. */
  async anew<Answer>(what: string, ask: () => Answer | Promise<Answer>, ms = ANSWER_MS): Promise<Answer> {
    const timer = setTimeout(this.release, HOLD_MS);
    try {
      return await within(ms, what, ask());
    } finally {
      clearTimeout(timer);
    }
  }
}
