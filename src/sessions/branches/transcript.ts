import type { Effect, Step } from "../../graphs/port.ts";
import { ProtocolError } from "../../protocol/errors.ts";
import type { Result } from "../../protocol/commands.ts";
import { runOf } from "../../protocol/ids.ts";
import type { Message, RunView } from "../../protocol/view.ts";
import { alternativesByMessage, tipsThrough, type Branch } from "./branches.ts";
import { readValues, type KeptValues } from "./long-values.ts";
import { PageSize } from "../page.ts";
import type { Draft } from "../state/draft.ts";
import { documentNames, type Base, type Tip } from "../state/record.ts";

/** A segment is the part of the transcript that one run added to its branch. It is stored when the run ends. */
export interface Segment extends KeptValues {
  id: string;
  branch: number;
  base: Base;
  messages: Message[];
  /** Where each message was made. */
  steps: Record<string, Step[]>;
  effects: Effect[];
  view: RunView | null;
  /** Runs of format 1 do not say. */
  endedAt?: number;
}

/** A message, by its place in its run. */
export interface Place {
  segment: Segment;
  index: number;
}

/** A thread's tree of runs, as of one draft. */
export class Transcript {
  readonly branches: Branch[];
  readonly #draft: Draft;
  #unstored: Segment | undefined;

  static async open(draft: Draft): Promise<Transcript> {
    const branches = (await draft.read<Branch[]>(documentNames.branches)) ?? [];
    // The document is only written when the current branch changes, so the record has the newer tip.
    const { tip } = draft.record;
    if (tip) branches[tip.branch] = { ...branches[tip.branch], tip };
    return new Transcript(draft, branches);
  }

  private constructor(draft: Draft, branches: Branch[]) {
    this.#draft = draft;
    this.branches = branches;
  }

  /** Adds a run that has messages to the tree, in memory. */
  grow(run: Omit<Segment, "branch">, checkpoint: string | null): { segment: Segment; tip: Tip } {
    const { base, messages } = run;
    const branch = base.fork ? this.branches.length : (this.#draft.record.tip?.branch ?? 0);
    const tip = tipOf(this.#draft, { ...run, branch }, checkpoint);
    const first = messages.find((message) => message.alternatives) ?? messages[0]!;
    const fork = base.fork && { from: base.fork.from, first: first.id, displaced: base.fork.siblings[0]! };
    this.branches[branch] = { ...this.branches[branch], tip, ...(fork && { fork }) };
    this.#unstored = { ...run, branch };
    return { segment: this.#unstored, tip };
  }

  save(): void {
    this.#draft.write(documentNames.branches, this.branches);
  }

  async segment(runId: string): Promise<Segment | undefined> {
    return runId === this.#unstored?.id ? this.#unstored : this.#draft.read<Segment>(documentNames.transcript(runId));
  }

  /** `field` is where the command gave the id. */
  async find(messageId: string, field = "message_id"): Promise<Place> {
    const segment = await this.segment(runOf(messageId));
    const index = segment?.messages.findIndex((message) => message.id === messageId) ?? -1;
    if (segment && index >= 0) return { segment, index };
    throw new ProtocolError("not_found", `Thread ${this.#draft.thread} has no message ${messageId}.`, { field });
  }

  /** The tips of the branches that pass through a message, latest first. */
  tipsThrough({ segment, index }: Place): [Tip, ...Tip[]] {
    return tipsThrough(this.branches, { branch: segment.branch, at: segment.base.offset + index });
  }

  /** The runs that lead to a point, latest first, each with the messages that are on the way. */
  async *back(point: Base["parent"]): AsyncGenerator<{ segment: Segment; messages: Message[] }> {
    while (point) {
      const segment = await this.segment(point.run);
      if (!segment) throw new Error(`The transcript of run ${point.run} is missing.`);
      yield { segment, messages: segment.messages.slice(0, point.keep) };
      point = segment.base.parent;
    }
  }

  /** The last messages up to a point. */
  async page(point: Base["parent"], limit?: number): Promise<Result<"history">> {
    const size = new PageSize(limit);
    const found: Message[][] = [];
    let more = false;
    for await (const { segment, messages } of this.back(point)) {
      const start = messages.findLastIndex((message) => !size.take(message)) + 1;
      found.unshift(messages.slice(start));
      more = start > 0 || segment.base.offset > 0;
      if (size.full) break;
    }
    const alternatives = alternativesByMessage(this.branches);
    const messages = found.flat().map((message) => {
      const known = alternatives.get(message.id);
      return known ? { ...message, alternatives: known } : message;
    });
    return { messages, has_earlier: more };
  }

  async switchTo(tip: Tip): Promise<void> {
    this.save();
    this.#draft.record.tip = tip;
    await this.show(endOf(tip), tip.run);
  }

  /** Replaces what clients see with the branch up to a point, and the values after the given run. */
  async show(point: Base["parent"], valuesOf: string | null): Promise<void> {
    const page = await this.page(point);
    const run = point && (await this.segment(point.run))!.view;
    const values = valuesOf === null ? {} : await readValues(this.#draft, (await this.segment(valuesOf))!);
    this.#draft.emit(null, "branch.changed", { ...page, values, run });
  }
}

export function tipOf(draft: Draft, { id, branch, base, messages, view }: Segment, checkpoint: string | null): Tip {
  const added = messages.length;
  const failed = view?.status === "failed" && { failed: true as const };
  return { run: id, branch, added, length: base.offset + added, checkpoint, order: draft.stored.revision, ...failed };
}

export function endOf(tip: Tip | null): Base["parent"] {
  return tip && { run: tip.run, keep: tip.added };
}
