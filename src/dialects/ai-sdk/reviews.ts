import * as z from "zod/mini";
import { badField } from "../../protocol/parse.ts";
import { fieldsSchema, type Fields, type Message, type MessageOf } from "../../protocol/view.ts";
import { argsOf } from "../calls.ts";

// `humanInTheLoopMiddleware` asks about one call in each interrupt, or about all of a step's in one.
const action = { name: z.string(), args: fieldsSchema };
const single = z.object({ ...action, type: z.literal("tool_approval"), tool_call_id: z.string() });
const batch = z.object({ actionRequests: z.array(z.object(action)).check(z.minLength(1)) });

const decisionSchema = z.object({ type: z.string(), message: z.optional(z.string()) });
const batchAnswer = z.object({ decisions: z.array(decisionSchema) });

type Approval = MessageOf<"approval">;
type Tool = MessageOf<"tool">;
type Action = { name: string; args: Fields; tool_call_id?: string };

/** The part of an approval that is about one tool call, which is what the client calls an approval. */
export interface Review {
  id: string;
  approval: Approval;
  args: Fields;
  decision: z.infer<typeof decisionSchema> | undefined;
}

export interface CallDecision {
  id: string;
  approved: boolean;
  reason?: string | undefined;
}

/** By the id of the tool's message. An approval whose calls clients do not all see has none. */
export function reviewsIn(messages: Message[]): Map<string, Review> {
  const reviews = new Map<string, Review>();
  for (const [position, approval] of messages.entries()) {
    if (approval.kind !== "approval") continue;
    const one = single.safeParse(approval.value).data;
    const actions: Action[] = one ? [one] : (batch.safeParse(approval.value).data?.actionRequests ?? []);
    const decisions = one
      ? [decisionSchema.safeParse(approval.answer).data]
      : batchAnswer.safeParse(approval.answer).data?.decisions;
    const free = messages
      .slice(0, position)
      .filter((each): each is Tool => each.kind === "tool" && !reviews.has(each.id));
    const calls = callsFor(actions, free);
    for (const [index, { id }] of calls.entries()) {
      reviews.set(id, {
        id: reviewId(approval, index),
        approval,
        args: actions[index]!.args,
        decision: decisions?.[index],
      });
    }
  }
  return reviews;
}

/** A batch names no call ids, so each action takes the latest call that fits what clients know of it. */
function callsFor(actions: Action[], free: Tool[]): Tool[] {
  const calls: Tool[] = [];
  for (const { name, args, tool_call_id } of actions.toReversed()) {
    const named = free.filter(
      (tool) =>
        tool.name === name && tool.tool_call_id === (tool_call_id ?? tool.tool_call_id) && !calls.includes(tool),
    );
    const call = named.findLast((tool) => agrees(tool, args)) ?? named.at(-1);
    if (!call) return [];
    calls.unshift(call);
  }
  return calls;
}

function agrees(tool: Tool, args: Fields): boolean {
  const shown = Object.entries(argsOf(tool) ?? {});
  return shown.every(([key, value]) => JSON.stringify(value) === JSON.stringify(args[key]));
}

function reviewId(approval: Approval, index: number): string {
  return `${approval.id}/${index}`;
}

/** The answer that a client's verdicts make, if any is about this approval. */
export function answerTo(approval: Approval, verdicts: CallDecision[]): Fields | undefined {
  const actions = batch.safeParse(approval.value).data?.actionRequests;
  const ids = Array.from({ length: actions?.length ?? 1 }, (_, index) => reviewId(approval, index));
  if (!verdicts.some(({ id }) => ids.includes(id))) return undefined;
  const decisions = ids.map((id) => {
    const verdict = verdicts.find((each) => each.id === id);
    if (!verdict)
      throw badField("messages", `Approval ${id} has no response. The calls of one step are answered together.`);
    return verdict.approved
      ? { type: "approve" }
      : { type: "reject", ...(verdict.reason && { message: verdict.reason }) };
  });
  return actions ? { decisions } : decisions[0];
}
