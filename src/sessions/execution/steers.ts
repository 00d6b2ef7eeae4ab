import { isDeepStrictEqual } from "node:util";
import type { Steer, SteerPort } from "../../graphs/port.ts";
import { steerId } from "../../protocol/ids.ts";
import type { Fields } from "../../protocol/view.ts";
import { signed } from "../access/authorship.ts";
import { shownMessages } from "../access/shown-input.ts";
import { withFiles } from "../input/files.ts";
import { dropQueued } from "../commands/queue.ts";
import type { Draft } from "../state/draft.ts";
import { documentNames, type Active, type Queued, type RunRequest } from "../state/record.ts";
import { LeaseLost } from "./lease.ts";
import type { LeasedThread } from "./leased-thread.ts";

/** The steers of a run, for the attempt that this pod makes at it. */
export class Steers implements SteerPort {
  readonly #thread: LeasedThread;
  readonly #run: string;
  #merged: string[];
  /** The count of commits at which the queue was last found to have no steer for this run. */
  #noneAt: number | undefined;

  constructor(thread: LeasedThread, active: Active) {
    this.#thread = thread;
    this.#run = active.id;
    this.#merged = active.steers ?? [];
  }

  /**
   * A signal could come too late for a steer that has been acknowledged, so the store must tell. An append that it has
   * just acknowledged tells whether anything was committed since the last look, which spares reading the record.
   */
  async waits(justStored: boolean): Promise<boolean> {
    const { commits } = this.#thread.view;
    if (justStored && commits === this.#noneAt) return false;
    const waits = await this.#thread.change(async (draft, active) => (await mergeable(draft, active)).length > 0);
    this.#noneAt = waits ? undefined : commits;
    return waits;
  }

  async take(most: number): Promise<void> {
    // The results must be in the log before the steer is, and their checkpoint must outlast a crash.
    await this.#thread.writer.stored();
    this.#merged = await this.#thread.change(async (draft, active) => {
      for (const steer of (await mergeable(draft, active)).slice(0, most)) merge(draft, active, steer);
      return active.steers ?? [];
    });
  }

  taken(delivered: string[]): Promise<Steer[]> {
    const left = this.#merged.filter((queued) => !delivered.includes(steerId(this.#run, queued)));
    return Promise.all(
      left.map(async (queued) => {
        const [text] = await this.#thread.writer.documents([documentNames.request(queued)]);
        if (!text) throw new LeaseLost("the thread is gone");
        const input = await withFiles(this.#thread.writer, (JSON.parse(text) as RunRequest).input!);
        return { id: steerId(this.#run, queued), input };
      }),
    );
  }
}

interface Waiting {
  entry: Queued;
  request: RunRequest;
}

/**
 * The queued steers that the active run may take. A steer would run with that run's user, permissions and
 * headers, so it must have the very same, and no settings of its own. One person's steers keep their order, so none passes one that waits.
 */
async function mergeable(draft: Draft, active: Active): Promise<Waiting[]> {
  const marked = draft.record.queue.filter(({ steer }) => steer);
  if (marked.length === 0 || active.stop) return [];
  const requestOf = async (run: string) => (await draft.read<RunRequest>(documentNames.request(run)))!;
  const asked = await requestOf(active.id);
  const found: Waiting[] = [];
  for (const entry of marked) {
    const request = await requestOf(entry.id);
    if (request.user?.identity !== asked.user?.identity) continue;
    const {
      input,
      user,
      headers,
      budget: _,
      origin: _origin,
      descent: _descent,
      authored: _authored,
      ...settings
    } = request;
    const sameCaller = isDeepStrictEqual([user, headers], [asked.user, asked.headers]);
    if (!sameCaller || !Object.values(settings).every(isEmpty) || !hasOnlyUserMessages(input)) break;
    found.push({ entry, request });
  }
  return found;
}

function isEmpty(setting: unknown): boolean {
  return JSON.stringify(setting) === "{}";
}

function hasOnlyUserMessages(input: Fields | null): boolean {
  const { messages, ...others } = input ?? {};
  const areUsers = Array.isArray(messages) && (messages as Fields[]).every(({ role }) => role === "user");
  return areUsers && Object.keys(others).length === 0;
}

function merge(draft: Draft, active: Active, { entry, request }: Waiting): void {
  const messages = signed(shownMessages(draft, steerId(active.id, entry.id), request), request).map((message) => ({
    ...message,
    run_id: active.id,
    merged_from: entry.id,
  }));
  dropQueued(draft, entry, "cancelled");
  // The request stays, for the graph to be given and for a fork to edit.
  if (request.headers) draft.write(documentNames.request(entry.id), { ...request, headers: undefined });
  else draft.documents.delete(documentNames.request(entry.id));
  active.steers = [...(active.steers ?? []), entry.id];
  draft.emit(active.id, "run.steered", { messages });
  draft.emit(entry.id, "run.cancelled", { reason: "merged", into_run_id: active.id });
}
