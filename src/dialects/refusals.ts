import type * as z from "zod/mini";
import type { ErrorCode, ProtocolError } from "../protocol/errors.ts";
import { badField, parseWith } from "../protocol/parse.ts";

export function parse<Output>(schema: z.ZodMiniType<Output>, value: unknown): Output {
  return parseWith(schema, value, (problem, field) => badField(field, `The field ${problem}.`));
}

/** For `catch`: a refusal with this code becomes `undefined`. */
export function ignoring(code: ErrorCode) {
  return (error: ProtocolError): undefined => {
    if (error.code !== code) throw error;
  };
}
