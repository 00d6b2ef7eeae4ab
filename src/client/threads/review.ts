import type { Fields, MessageOf } from "../../protocol/view.ts";

interface Call {
  name: string;
  args: unknown;
  allowed: unknown[];
}

export type Decision =
  { type: "approve" } | { type: "edit"; args: Fields } | { type: "reject" | "respond"; message?: string };

/** Tool calls that wait for a decision each, and the answer that those decisions make. */
export interface Review {
  calls: Call[];
  answer(decisions: Decision[]): unknown;
}

function listOf(value: unknown): Fields[] {
  return Array.isArray(value) ? value.filter((item): item is Fields => typeof item === "object" && item !== null) : [];
}

/** LangChain's `humanInTheLoopMiddleware` asks in one of two forms: for a step's calls together, or for each. */
export function reviewOf(approval: MessageOf<"approval">): Review | undefined {
  const [value] = listOf([approval.value]);
  const { response_schema = {} } = approval;
  if (!value) return undefined;
  const written = (decision: Decision, { name }: Call, field: string) =>
    decision.type === "edit" ? { type: "edit", [field]: { name, args: decision.args } } : decision;

  if (value.type === "tool_approval") {
    const options = listOf(response_schema.oneOf ?? response_schema.anyOf ?? [response_schema]);
    const allowed = options.map(({ properties }) => (properties as { type?: Fields } | undefined)?.type?.const);
    const call = { name: String(value.name), args: value.args, allowed };
    if (!allowed.some(Boolean)) return undefined;
    return { calls: [call], answer: ([decision]) => written(decision!, call, "edited_action") };
  }

  const calls = listOf(value.actionRequests).map(({ name, args }) => {
    const allowed = listOf(value.reviewConfigs).find(({ actionName }) => actionName === name)?.allowedDecisions;
    return { name: String(name), args, allowed: Array.isArray(allowed) ? allowed : [] };
  });
  if (calls.length === 0 || calls.some(({ allowed }) => allowed.length === 0)) return undefined;
  return {
    calls,
    answer: (decisions) => ({ decisions: decisions.map((each, at) => written(each, calls[at]!, "editedAction")) }),
  };
}
