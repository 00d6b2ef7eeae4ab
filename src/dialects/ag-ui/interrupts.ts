import * as z from "zod/mini";
import { frontendCallOf } from "../../protocol/frontend-tools.ts";
import { isFields } from "../../protocol/parse.ts";
import { answerWith, parseReview } from "../../protocol/reviews.ts";
import type { Fields, MessageOf, ThreadView } from "../../protocol/view.ts";
import { owner } from "./messages.ts";

type Approval = MessageOf<"approval">;

export const resumeSchema = z.object({
  interruptId: z.string(),
  status: z.enum(["resolved", "cancelled"]),
  payload: z.optional(z.unknown()),
});
export type Resume = z.infer<typeof resumeSchema>;

const verdictSchema = z.strictObject({ approved: z.boolean(), reason: z.optional(z.string()) });

export function waitingIn({ status, messages }: ThreadView): Approval[] {
  if (status !== "paused") return [];
  return messages.filter((message): message is Approval => message.kind === "approval" && message.status === "pending");
}

/** How a paused run ends for the client. One that waits for front-end tools has succeeded, as AG-UI sees it. */
export function pausedOutcome(view: ThreadView): Fields {
  const waiting = waitingIn(view);
  const pendingToolCallIds = waiting.flatMap((approval) => frontendCallOf(approval)?.message_id ?? []);
  if (pendingToolCallIds.length === waiting.length) return { type: "success", pendingToolCallIds };
  return { type: "interrupt", interrupts: waiting.map(interruptOf) };
}

function interruptOf(approval: Approval): Fields {
  const { id, value, response_schema: responseSchema } = approval;
  const review = parseReview(approval);
  const asked = review?.calls.map(({ name, description }) => description ?? `Run ${name}?`).join("\n");
  const said = [asked, value, ...(isFields(value) ? [value.message, value.question] : [])];
  const message = said.find((each) => typeof each === "string");
  const reason = review ? "tool_call" : "input_required";
  return { id, reason, message, responseSchema, metadata: { value }, ...owner(approval) };
}

/** Undefined for a cancellation that the graph has no answer for, which ends its run. */
export function answerTo(approval: Approval, { status, payload = null }: Resume): unknown {
  const review = parseReview(approval);
  if (!review) return status === "resolved" ? payload : undefined;
  const verdict = status === "resolved" ? verdictSchema.safeParse(payload).data : { approved: false };
  if (!verdict) return payload;
  if (status === "cancelled" && review.calls.some(({ allowed }) => allowed?.includes("reject") === false))
    return undefined;
  const { approved, reason } = verdict;
  const decision = approved ? { type: "approve" } : { type: "reject", ...(reason && { message: reason }) };
  return answerWith(
    review.form,
    review.calls.map(() => decision),
  );
}
