import { isDeepStrictEqual } from "node:util";
import type { Background } from "../background.ts";
import type { Pod } from "../pod.ts";
import { groupsOf } from "../state/directories.ts";
import type { Threads } from "../state/draft.ts";
import { changeHidden, readHidden } from "../state/hidden.ts";
import { scan } from "./scan.ts";

/** Holds the `listBy` by which all threads have been entered in their groups. */
const ENTERED_BY = "settings/list-by";
/** During a deploy, pods with the old `listBy` still write. So the scan is repeated after this long, and only then counts. */
const DEPLOY_MS = 600_000;
const RETRY_MS = 5000;

/** Enters the threads that exist when `listBy` changes in their groups. Any commit does the same for its own thread. */
export class GroupScan {
  readonly #pod: Pod;
  readonly #threads: Threads;
  readonly #background: Background;
  #timer: NodeJS.Timeout | undefined;
  #stopped = false;

  constructor(pod: Pod, threads: Threads, background: Background) {
    this.#pod = pod;
    this.#threads = threads;
    this.#background = background;
    this.#scanIn(0, false);
  }

  stop(): void {
    this.#stopped = true;
    clearTimeout(this.#timer);
  }

  #scanIn(ms: number, last: boolean): void {
    if (this.#stopped) return;
    const retry = (error: unknown) => {
      this.#scanIn(RETRY_MS, last);
      throw error;
    };
    const begin = () => this.#background.add("enter threads in their groups", undefined, this.#scan(last).catch(retry));
    this.#timer = setTimeout(begin, ms);
  }

  async #scan(last: boolean): Promise<void> {
    const { store, settings } = this.#pod;
    const listBy = settings.listBy.toSorted();
    const { value: entered = [] } = await readHidden<string[]>(store, ENTERED_BY);
    // A field that was taken out is not kept up any more, so it needs a scan if it ever comes back.
    const kept = entered.filter((field) => listBy.includes(field));
    if (kept.length < entered.length) await changeHidden(store, ENTERED_BY, () => ({ value: kept }));
    if (kept.length === listBy.length) return;

    await scan(store, {
      directories: /^(open|archived):/,
      stopped: () => this.#stopped,
      visit: ({ thread }) =>
        this.#threads.change(thread, (draft) => {
          const groups = draft.live && groupsOf(draft.live.metadata, listBy);
          if (!isDeepStrictEqual(groups, draft.live?.groups)) draft.amend({ groups });
        }),
    });
    if (!last) this.#scanIn(DEPLOY_MS, true);
    else if (!this.#stopped) await changeHidden(store, ENTERED_BY, () => ({ value: listBy }));
  }
}
