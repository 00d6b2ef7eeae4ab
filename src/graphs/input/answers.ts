import { fromJSONSchema } from "zod";
import * as z from "zod/mini";
import { badField, isFields, parseWith } from "../../protocol/parse.ts";
import { decisionsIn, EDITED_CALL, parseReview } from "../../protocol/reviews.ts";
import { fieldsSchema, type Fields } from "../../protocol/view.ts";
import { refuseReservedKeys } from "./input.ts";
import type { Approval } from "../port.ts";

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
  const request = parseReview(approval);
  if (request?.form !== "batch" || request.calls.some(({ allowed }) => !allowed)) return z.unknown();
  const given = decisionsIn(request.form, answer);
  const decisions = request.calls.map(({ name, allowed = [], argsSchema }, index): z.ZodMiniType => {
    const type = z.enum(allowed);
    const decision = given[index];
    switch (isFields(decision) && decision.type) {
      case "edit": {
        const args = argsSchema ? schemaFrom(argsSchema) : fieldsSchema;
        return z.object({ type, [EDITED_CALL.batch]: z.object({ name: z.literal(name), args }) });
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
