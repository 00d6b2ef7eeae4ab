import { badField } from "../../protocol/parse.ts";
import { answerWith, parseReview } from "../../protocol/reviews.ts";
import type { Fields, MessageOf } from "../../protocol/view.ts";
import { reviewId } from "../reviews.ts";

export interface CallDecision {
  id: string;
  approved: boolean;
  reason?: string | undefined;
}

/** The answer that a client's verdicts make, if any is about this approval. */
export function answerTo(approval: MessageOf<"approval">, verdicts: CallDecision[]): Fields | undefined {
  const request = parseReview(approval);
  const ids = Array.from({ length: request?.calls.length ?? 1 }, (_, index) => reviewId(approval, index));
  if (!verdicts.some(({ id }) => ids.includes(id))) return undefined;
  const decisions = ids.map((id) => {
    const verdict = verdicts.find((each) => each.id === id);
    if (!verdict)
      throw badField("messages", `Approval ${id} has no response. The calls of one step are answered together.`);
    return verdict.approved
      ? { type: "approve" }
      : { type: "reject", ...(verdict.reason && { message: verdict.reason }) };
  });
  return answerWith(request?.form ?? "single", decisions);
}
