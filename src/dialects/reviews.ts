import * as z from "zod/mini";
import { isFields } from "../protocol/parse.ts";
import { decisionsIn, parseReview, type ReviewedCall } from "../protocol/reviews.ts";
import type { Fields, Message, MessageOf } from "../protocol/view.ts";
import { argsOf } from "./calls.ts";

const decisionSchema = z.object({ type: z.string(), message: z.optional(z.string()) });

type Tool = MessageOf<"tool">;

/** The part of an approval that is about one tool call. */
export interface CallReview {
  id: string;
  approval: MessageOf<"approval">;
  args: Fields;
  decision: z.infer<typeof decisionSchema> | undefined;
}

/** The reviews by the id of their tool's message. An approval gets none if any of its calls is hidden from clients, or a sub-agent's. */
export function reviewsIn(messages: Message[]): Map<string, CallReview> {
  const reviews = new Map<string, CallReview>();
  for (const [position, approval] of messages.entries()) {
    if (approval.kind !== "approval") continue;
    const request = parseReview(approval);
    if (!request) continue;
    const actions = request.calls;
    const decisions = decisionsIn(request.form, approval.answer);
    const free = messages
      .slice(0, position)
      .filter((each): each is Tool => each.kind === "tool" && !reviews.has(each.id))
      .filter(({ id, parent_id }) => !parent_id && (approval.parent_id ?? id) === id);
    const calls = callsFor(actions, free);
    for (const [index, { id }] of calls.entries()) {
      reviews.set(id, {
        id: reviewId(approval, index),
        approval,
        args: actions[index]!.args as Fields,
        decision: decisionSchema.safeParse(decisions[index]).data,
      });
    }
  }
  return reviews;
}

/** A batch names no call ids, so each action takes the latest call that fits what clients know of it. */
function callsFor(actions: ReviewedCall[], free: Tool[]): Tool[] {
  const calls: Tool[] = [];
  for (const { name, args, tool_call_id } of actions.toReversed()) {
    if (!isFields(args)) return [];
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

export function reviewId(approval: MessageOf<"approval">, index: number): string {
  return `${approval.id}/${index}`;
}
