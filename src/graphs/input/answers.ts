import { fromJSONSchema } from "zod";
import * as z from "zod/mini";
import { badField, isFields, parseWith } from "../../protocol/parse.ts";
import { fieldsSchema, type Fields } from "../../protocol/view.ts";
import { refuseReservedKeys } from "./input.ts";
import type { Approval } from "../port.ts";

/** What `humanInTheLoopMiddleware` asks when it batches a step's calls. */
const reviewRequest = z.object({
  actionRequests: z.array(z.object({ name: z.string() })),
  reviewConfigs: z.array(
    z.object({ actionName: z.string(), allowedDecisions: z.array(z.string()), argsSchema: z.optional(fieldsSchema) }),
  ),
});

const taggedOptions = z.array(z.looseObject({ properties: z.record(z.string(), fieldsSchema) }));

/** LangGraph stores an answer before it reads it, so one that it cannot use would fail every later attempt. */
export function checkAnswer(approval: Approval, answer: unknown): void {
  const id = approval.approval_id;
  refuseReservedKeys(answer, `answers.${id}`);
  const schema = z.object({ answers: z.object({ [id]: answerSchema(approval, answer) }) });
  parseWith(schema, { answers: { [id]: answer } }, (problem, field) => badField(field, `The field ${problem}.`));
}

function answerSchema(approval: Approval, answer: unknown): z.core.$ZodType {
  if (approval.static) return z.literal(true, "its only answer is true; to decline, cancel the run");
  if (approval.response_schema) return schemaFrom(narrowed(approval.response_schema, answer));
  const request = reviewRequest.safeParse(approval.value).data;
  if (!request) return z.unknown();
  const given = isFields(answer) && Array.isArray(answer.decisions) ? (answer.decisions as unknown[]) : [];
  const decisions = request.actionRequests.map(({ name }, index): z.ZodMiniType => {
    const config = request.reviewConfigs.find((each) => each.actionName === name);
    const type = z.enum(config?.allowedDecisions ?? []);
    const decision = given[index];
    switch (isFields(decision) && decision.type) {
      case "edit": {
        const args = config?.argsSchema ? schemaFrom(config.argsSchema) : fieldsSchema;
        return z.object({ type, editedAction: z.object({ name: z.literal(name), args }) });
      }
      case "respond":
        return z.object({ type, message: z.string() });
      default:
        return z.object({ type, message: z.optional(z.string()) });
    }
  });
  return z.object({ decisions: z.tuple(decisions as [z.ZodMiniType]) });
}

/** Of a union of objects that differ in one constant field, the one that the answer chose, so an error can name a field. */
function narrowed(schema: Fields, answer: unknown): Fields {
  const { oneOf, anyOf, ...rest } = schema;
  const options = taggedOptions.safeParse(oneOf ?? anyOf).data ?? [];
  const tagsOf = (key: string) => options.map(({ properties }) => properties[key]?.const);
  const tag = Object.keys(options[0]?.properties ?? {}).find(
    (key) => !tagsOf(key).includes(undefined) && new Set(tagsOf(key)).size === options.length,
  );
  if (tag === undefined) return schema;
  const chosen = options[tagsOf(tag).indexOf(isFields(answer) ? answer[tag] : undefined)];
  return { ...rest, ...(chosen ?? { type: "object", properties: { [tag]: { enum: tagsOf(tag) } }, required: [tag] }) };
}

function schemaFrom(jsonSchema: Fields): z.core.$ZodType {
  try {
    return fromJSONSchema(jsonSchema);
  } catch {
    // A schema that zod cannot express must not make its approval unanswerable.
    return z.unknown();
  }
}
