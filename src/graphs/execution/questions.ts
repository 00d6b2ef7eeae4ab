import { isFields } from "../../protocol/parse.ts";
import { answerWith, decisionsIn, parseReview, type ReviewRequest } from "../../protocol/reviews.ts";
import type { Fields, Message, MessageOf } from "../../protocol/view.ts";
import { signatureOf } from "../events/tool-tries.ts";
import type { Journal } from "../journal/journal.ts";
import type { Asked } from "../journal/notes.ts";
import type { Interrupt } from "./interrupts.ts";

type Approval = MessageOf<"approval">;

/**
 * Gives each answer only to the question that the person saw. `interrupt()` does not say what it was asked once it has
 * an answer. So where the graph's code has changed since the question, the node first runs without the answer, and gets
 * it only if it asks the same again.
 */
export class Questions {
  readonly #journal: Journal;
  readonly #shown: Message[];
  readonly #fingerprint: string;
  /** The approvals whose answers the graph has been given in this attempt. */
  readonly #given = new Set<string>();
  /** The calls that a person has rejected in an answer which was held back. They are not asked about again. */
  #rejections: { approval: string; signature: string; decision: Fields }[] = [];

  /** `shown` is what the run's earlier attempts have shown. */
  constructor(journal: Journal, shown: Message[], fingerprint: string) {
    this.#journal = journal;
    this.#shown = shown;
    this.#fingerprint = fingerprint;
  }

  /** The latest approval that has asked about the interrupt. */
  approvalFor({ id }: Interrupt): Message | undefined {
    return this.#shown.findLast((message) => this.#journal.messages.get(message.id)?.interrupt === id);
  }

  /** The interrupts that have been answered. An answer that was already used would answer its node's next interrupt. */
  answered(waiting: Interrupt[]): { interrupt: Interrupt; approval: Approval }[] {
    return waiting.flatMap((interrupt) => {
      const approval = this.approvalFor(interrupt);
      return approval?.kind === "approval" && approval.status === "answered" ? [{ interrupt, approval }] : [];
    });
  }

  /** The answers that the graph may get before it has run in this attempt, by the ids of their interrupts. */
  answersAtOnce(waiting: Interrupt[]): Fields {
    const answers: Fields = {};
    for (const { interrupt, approval } of this.answered(waiting)) {
      const unchanged = this.#askedIn(approval)?.code === this.#fingerprint && this.#isSame(interrupt, approval);
      if (unchanged) answers[interrupt.id] = this.#give(approval);
      else this.#rejections.push(...rejectionsIn(approval));
    }
    return answers;
  }

  /** The answers to what the graph has just asked: the same question as before, or only about calls that were rejected. */
  answersAgain(waiting: Interrupt[]): Fields {
    const answers: Fields = {};
    for (const { interrupt, approval } of this.answered(waiting)) {
      if (!this.#given.has(approval.id) && this.#isSame(interrupt, approval))
        answers[interrupt.id] = this.#give(approval);
    }
    for (const interrupt of waiting.filter(({ id }) => !(id in answers))) {
      const review = parseReview(interrupt);
      const found = review ? this.#rejectionsFor(review) : [];
      if (!review || found.includes(undefined)) continue;
      this.#rejections = this.#rejections.filter((each) => !found.includes(each));
      answers[interrupt.id] = answerWith(
        review.form,
        found.map((each) => each!.decision),
      );
    }
    return answers;
  }

  /** What the person is shown of an interrupt, which leaves out the calls that they have rejected, and what is noted. */
  ask(interrupt: Interrupt): { value: unknown; asked: Asked } {
    const { value } = interrupt;
    const asked = { code: this.#fingerprint, question: digestOf(value) };
    const review = parseReview(interrupt);
    const decided = review ? this.#rejectionsFor(review).map((each) => each?.decision ?? null) : [];
    if (!isFields(value) || decided.every((decision) => decision === null)) return { value, asked };
    // A review's lists each have one entry for every call.
    const open = (list: unknown) =>
      Array.isArray(list) && list.length === decided.length ? list.filter((_, index) => !decided[index]) : list;
    const narrowed = Object.fromEntries(Object.entries(value).map(([key, list]) => [key, open(list)]));
    return { value: narrowed, asked: { ...asked, decided } };
  }

  #give(approval: Approval): unknown {
    this.#given.add(approval.id);
    this.#rejections = this.#rejections.filter((each) => each.approval !== approval.id);
    const { decided } = this.#askedIn(approval) ?? {};
    if (!decided) return approval.answer;
    const given = [...decisionsIn("batch", approval.answer)];
    return answerWith(
      "batch",
      decided.map((decision) => decision ?? given.shift()),
    );
  }

  /** A run that was paused in format 2 has no note of its question, but the approval shows it. */
  #isSame({ value }: Interrupt, approval: Approval): boolean {
    return digestOf(value) === (this.#askedIn(approval)?.question ?? digestOf(approval.value));
  }

  #askedIn({ id }: Approval): Asked | undefined {
    return this.#journal.messages.get(id)?.asked;
  }

  /** For each call of the review, the rejection that it has already had. */
  #rejectionsFor({ calls }: ReviewRequest) {
    const left = [...this.#rejections];
    return calls.map(({ name, args, allowed = ["reject"] }) => {
      const index = left.findIndex(({ signature }) => signature === signatureOf(name, args));
      return index < 0 || !allowed.includes("reject") ? undefined : left.splice(index, 1)[0];
    });
  }
}

function digestOf(value: unknown): string {
  return signatureOf("", value ?? null);
}

function rejectionsIn(approval: Approval) {
  const { form = "single", calls = [] } = parseReview(approval) ?? {};
  const decisions = decisionsIn(form, approval.answer);
  return calls.flatMap(({ name, args }, index) => {
    const decision = decisions[index];
    const rejects = isFields(decision) && decision.type === "reject";
    return rejects ? [{ approval: approval.id, signature: signatureOf(name, args), decision }] : [];
  });
}
