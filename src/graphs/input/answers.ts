import { fromJSONSchema } from "zod";
import * as z from "zod/mini";
import { badField, isFields, parseWith } from "../../protocol/parse.ts";
import { decisionsIn, EDITED_CALL, parseReview } from "../../protocol/reviews.ts";
import { fieldsSchema, type Fields } from "../../protocol/view.ts";
import { refuseReservedKeys } from "./input.ts";
import { isStandardSchema, problemsOf, type Problem } from "../internals/schemas.ts";
import type { Shape } from "../internals/shape.ts";
import type { Approval } from "../port.ts";

const taggedOptions = z.array(z.looseObject({ properties: z.record(z.string(), fieldsSchema) }));

/** LangGraph stores an answer before it reads it, so one that it cannot use would fail every later attempt. */
export function checkAnswer(approval: Approval, answer: unknown, tools: Shape["toolSchemas"]): void {
  const id = approval.approval_id;
  refuseReservedKeys(answer, `answers.${id}`);
  const schema = z.object({ answers: z.object({ [id]: answerSchema(approval, answer) }) });
  parseWith(schema, { answers: { [id]: answer } }, (problem, field) => badField(field, `The field ${problem}.`));
  checkEdits(approval, answer, tools);
}

/** A tool checks its arguments only as it is about to run, by when a wrong edit has used the approval up. */
function checkEdits(approval: Approval, answer: unknown, tools: Shape["toolSchemas"]): void {
  const { form, calls } = parseReview(approval) ?? {};
  if (!form || !calls) return;
  for (const [index, decision] of decisionsIn(form, answer).entries()) {
    const edited = isFields(decision) && decision.type === "edit" ? decision[EDITED_CALL[form]] : undefined;
    const call = calls[index];
    if (!isFields(edited) || !call) continue;
    // An agent inside a tool may have another tool of the same name, so there a schema must fit the model's own call.
    const problems = tools
      .filter(({ name }) => name === call.name)
      .filter(({ schema }) => approval.parent_id === undefined || !problemWith(schema, call.args))
      .map(({ schema }) => problemWith(schema, edited.args));
    if (problems.length === 0 || problems.includes(undefined)) continue;
    const { path, message } = problems[0]!;
    const place = form === "batch" ? ["decisions", index] : [];
    const field = ["answers", approval.approval_id, ...place, EDITED_CALL[form], "args", ...path]
      .join(".")
      .slice(0, 200);
    throw badField(field, `The field "${field}" is wrong: ${message.replace(/^Invalid input: |\.$/g, "")}.`);
  }
}

function problemWith(schema: unknown, args: unknown): Problem | undefined {
  try {
    return problemsOf(isFields(schema) && !isStandardSchema(schema) ? schemaFrom(schema) : schema, args)[0];
  } catch {
    // A rule that throws is the tool's to report, when it runs.
    return undefined;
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
