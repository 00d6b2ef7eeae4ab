import * as z from "zod/mini";
import { fieldsSchema, type Fields } from "./view.ts";

// LangChain's `humanInTheLoopMiddleware` interrupts to have tool calls reviewed. This is the only module that reads its
// payloads, which have two forms: "single" asks about one call, and "batch" about all the calls of a step. Python spells
// the batch's fields in snake case, and its schemas refer to their parts with `$ref`.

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
  /** The field of an "edit" decision that holds the changed call. */
  editedCall: "edited_action" | "editedAction";
  /** There is at least one. */
  calls: ReviewedCall[];
}

const call = { name: z.string(), args: z.optional(z.unknown()), description: z.optional(z.unknown()) };
const singleSchema = z.object({ ...call, type: z.literal("tool_approval"), tool_call_id: z.optional(z.string()) });
const batchSchema = z.object({ actionRequests: z.array(z.object(call)) });
const configsSchema = z.object({
  reviewConfigs: z.array(
    z.object({ actionName: z.string(), allowedDecisions: z.array(z.string()), argsSchema: z.optional(fieldsSchema) }),
  ),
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
    const at = (schema: unknown, ...names: string[]) => propertyOf(response_schema, schema, names);
    const allowed = options.map((option) => at(option, "type")?.const).filter((type) => typeof type === "string");
    const found = options.map((option) => at(option, "edited_action", "args")).find(Boolean);
    const { $defs } = response_schema;
    const argsSchema = found && $defs ? { $defs, ...found } : found;
    const asked = { name, args, description: authored(single), tool_call_id, argsSchema };
    const calls = [{ ...asked, allowed: allowed.length > 0 ? allowed : undefined }];
    return { form: "single", editedCall: "edited_action", calls };
  }
  const { action_requests, review_configs } = fieldsSchema.safeParse(value).data ?? {};
  const batch = action_requests
    ? {
        actionRequests: action_requests,
        reviewConfigs: Array.isArray(review_configs) && review_configs.map(camelCased),
      }
    : value;
  const actions = batchSchema.safeParse(batch).data?.actionRequests;
  if (!actions?.length) return undefined;
  const configs = configsSchema.safeParse(batch).data?.reviewConfigs;
  const calls = actions.map((action) => {
    const { name, args } = action;
    const config = configs?.find(({ actionName }) => actionName === name);
    const allowed = configs && (config?.allowedDecisions ?? []);
    return { name, args, description: authored(action), allowed, argsSchema: config?.argsSchema };
  });
  return { form: "batch", editedCall: action_requests ? "edited_action" : "editedAction", calls };
}

function camelCased(config: Fields | null): Fields {
  const { action_name, allowed_decisions, args_schema } = config ?? {};
  return { actionName: action_name, allowedDecisions: allowed_decisions, argsSchema: args_schema ?? undefined };
}

/** The schema of a property, or of a property of that, through any references to the definitions in `root`. */
function propertyOf(root: Fields, schema: unknown, [name, ...rest]: string[]): Fields | undefined {
  const child = (parent: unknown, key: string) => fieldsSchema.safeParse(parent).data?.[key];
  const reference = child(schema, "$ref");
  const target = typeof reference === "string" ? child(root.$defs, reference.replace("#/$defs/", "")) : schema;
  if (name === undefined) return fieldsSchema.safeParse(target).data;
  return propertyOf(root, child(child(target, "properties"), name), rest);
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
