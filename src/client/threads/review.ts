import { answerWith, parseReview } from "../../protocol/reviews.ts";
import type { Fields, MessageOf } from "../../protocol/view.ts";

interface Call {
  name: string;
  args: unknown;
  allowed: unknown[];
  /** What the graph's author wrote for the reviewer. */
  description?: string | undefined;
  /** The JSON Schema of the arguments, where the graph gives one. */
  schema?: Fields | undefined;
}

export type Decision =
  { type: "approve" } | { type: "edit"; args: Fields } | { type: "reject" | "respond"; message?: string };

/** Tool calls that wait for a decision each, and the answer that those decisions make. */
export interface Review {
  calls: Call[];
  answer(decisions: Decision[]): unknown;
}

/** The tool calls that LangChain's `humanInTheLoopMiddleware` asks about. Undefined for any other approval. */
export function reviewOf(approval: MessageOf<"approval">): Review | undefined {
  const request = parseReview(approval);
  if (!request) return undefined;
  const { form, editedCall } = request;
  const calls = request.calls.map(({ name, args, allowed = [], description, argsSchema: schema }) => ({
    name,
    args,
    allowed,
    description,
    schema,
  }));
  if (calls.some(({ allowed }) => allowed.length === 0)) return undefined;
  const written = (decision: Decision, index: number) =>
    decision.type === "edit"
      ? { type: "edit", [editedCall]: { name: calls[index]!.name, args: decision.args } }
      : decision;
  return { calls, answer: (decisions) => answerWith(form, decisions.map(written)) };
}
