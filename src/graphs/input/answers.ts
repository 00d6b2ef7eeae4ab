import { fromJSONSchema } from "zod";
import * as z from "zod/mini";
import { badField, isFields, parseWith } from "../../protocol/parse.ts";
import { decisionsIn, parseReview } from "../../protocol/reviews.ts";
import { fieldsSchema, type Fields } from "../../protocol/view.ts";
import { refuseReservedKeys } from "./input.ts";
import type { Problem } from "../../engines/shape.ts";
import type { Approval } from "../port.ts";

const taggedOptions = z.array(z.looseObject({ properties: z.record(z.string(), fieldsSchema) }));

/** For each of a graph's tools that has the name, the first problem with each value as its arguments. */
export type CheckArguments = (tool: string, values: unknown[]) => Promise<(Problem | null)[][]>;

/** LangGraph stores an answer before it reads it, so one that it cannot use would fail every later attempt. */
export async function checkAnswer(approval: Approval, answer: unknown, check: CheckArguments): Promise<void> {
  const id = approval.approval_id;
  refuseReservedKeys(answer, `answers.${id}`);
  const schema = z.object({ answers: z.object({ [id]: answerSchema(approval, answer) }) });
  parseWith(schema, { answers: { [id]: answer } }, (problem, field) => badField(field, `The field ${problem}.`));
  await checkEdits(approval, answer, check);
}

/** A tool checks its arguments only as it is about to run, by when a wrong edit has used the approval up. */
async function checkEdits(approval: Approval, answer: unknown, check: CheckArguments): Promise<void> {
  const review = parseReview(approval);
  if (!review) return;
  const { form, calls, editedCall } = review;
  for (const [index, decision] of decisionsIn(form, answer).entries()) {
    const edited = isFields(decision) && decision.type === "edit" ? decision[editedCall] : undefined;
    const call = calls[index];
    if (!isFields(edited) || !call) continue;
    // An agent inside a tool may have another tool of the same name, so there a schema must fit the model's own call.
    const problems = (await check(call.name, [call.args, edited.args]))
      .filter(([withOwn]) => approval.parent_id === undefined || !withOwn)
      .map(([, withEdited]) => withEdited);
    if (problems.length === 0 || problems.includes(null)) continue;
    const { path, message } = problems[0]!;
    const place = form === "batch" ? ["decisions", index] : [];
    const field = ["answers", approval.approval_id, ...place, editedCall, "args", ...path].join(".").slice(0, 200);
    throw badField(field, `The field "${field}" is wrong: ${message.replace(/^Invalid input: |\.$/g, "")}.`);
  }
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
        return z.object({ type, [request.editedCall]: z.object({ name: z.literal(name), args }) });
      }
      case "respond":
        return z.object({ type, message: z.string() });
      default:
        return z.object({ type, message: z.optional(z.string()) });
    }
  });
  return z.object({ decisions: z.tuple(decisions as [z.ZodMiniType]) });
}

/** Picks the member of a discriminated union that the answer chose, so that an error can name a field. */
function narrowed(schema: Fields, answer: unknown): Fields {
  const { oneOf, anyOf, ...rest } = schema;
  // Pydantic keeps each option among the definitions.
  const defined = (option: unknown) =>
    isFields(option) && isFields(schema.$defs)
      ? (schema.$defs[String(option.$ref).replace("#/$defs/", "")] ?? option)
      : option;
  const options = taggedOptions.safeParse([oneOf ?? anyOf].flat().map(defined)).data ?? [];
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
