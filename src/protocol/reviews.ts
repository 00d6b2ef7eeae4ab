import * as z from "zod/mini";
import { fieldsSchema, type Fields } from "./view.ts";

// LangChain's `humanInTheLoopMiddleware` interrupts to have tool calls reviewed. This is the only module that reads its
// payloads, which have two forms: "single" asks about one call, and "batch" about all the calls of a step.

/** A tool call that waits for a decision. */
export interface ReviewedCall {
  name: string;
  args: unknown;
  /** What the graph's author wrote for the reviewer, without the call that the middleware spells out by default. */
  description?: string | undefined;
  /** Only the single form names its call. */
  tool_call_id?: string | undefined;
  /** The types of decision that may be made. Undefined where the payload does not say. */
  allowed: string[] | undefined;
  /** The JSON Schema that edited arguments must fit. */
  argsSchema?: Fields | undefined;
}

export interface ReviewRequest {
  form: "single" | "batch";
  /** There is at least one. */
  calls: ReviewedCall[];
}

/** The field of an "edit" decision that holds the changed call. */
export const EDITED_CALL = { single: "edited_action", batch: "editedAction" } as const;

const call = { name: z.string(), args: z.optional(z.unknown()), description: z.optional(z.unknown()) };
const singleSchema = z.object({ ...call, type: z.literal("tool_approval"), tool_call_id: z.optional(z.string()) });
const batchSchema = z.object({ actionRequests: z.array(z.object(call)) });
const configsSchema = z.object({
  reviewConfigs: z.array(
    z.object({ actionName: z.string(), allowedDecisions: z.array(z.string()), argsSchema: z.optional(fieldsSchema) }),
  ),
});
/** The JSON Schema of one type of decision. */
const optionSchema = z.object({ properties: z.object({ type: z.object({ const: z.string() }) }) });
const editOptionSchema = z.object({
  properties: z.object({ [EDITED_CALL.single]: z.object({ properties: z.object({ args: fieldsSchema }) }) }),
});
const batchAnswerSchema = z.object({ decisions: z.array(z.unknown()) });

/** The review that an approval asks for, or undefined if it is some other interrupt. */
export function parseReview(approval: {
  value?: unknown;
  response_schema?: Fields | undefined;
}): ReviewRequest | undefined {
  const { value, response_schema = {} } = approval;
  const single = singleSchema.safeParse(value).data;
  if (single) {
    const { name, args, tool_call_id } = single;
    const options = [response_schema.oneOf ?? response_schema.anyOf ?? response_schema].flat();
    const allowed = options.flatMap((option) => optionSchema.safeParse(option).data?.properties.type.const ?? []);
    const [edit] = options.flatMap((option) => editOptionSchema.safeParse(option).data?.properties ?? []);
    const argsSchema = edit?.[EDITED_CALL.single].properties.args;
    const asked = { name, args, description: authored(single), tool_call_id, argsSchema };
    return { form: "single", calls: [{ ...asked, allowed: allowed.length > 0 ? allowed : undefined }] };
  }
  const actions = batchSchema.safeParse(value).data?.actionRequests;
  if (!actions?.length) return undefined;
  const configs = configsSchema.safeParse(value).data?.reviewConfigs;
  const calls = actions.map((action) => {
    const { name, args } = action;
    const config = configs?.find(({ actionName }) => actionName === name);
    const allowed = configs && (config?.allowedDecisions ?? []);
    return { name, args, description: authored(action), allowed, argsSchema: config?.argsSchema };
  });
  return { form: "batch", calls };
}

function authored({ name, description }: { name: string; description?: unknown }): string | undefined {
  const words = typeof description === "string" ? description.split(`\n\nTool: ${name}\nArgs: `)[0] : undefined;
  return words && words !== "Tool execution requires approval" ? words : undefined;
}

/** The answer that carries these decisions, one for each call. */
export function answerWith<Decision>(form: ReviewRequest["form"], decisions: Decision[]) {
  return form === "batch" ? { decisions } : decisions[0];
}

/** What an answer gives for each call, in order and unchecked. */
export function decisionsIn(form: ReviewRequest["form"], answer: unknown): unknown[] {
  return form === "batch" ? (batchAnswerSchema.safeParse(answer).data?.decisions ?? []) : [answer];
}
