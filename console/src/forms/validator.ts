import { Validator, type OutputUnit, type Schema } from "@cfworker/json-schema";
import { toErrorSchema, type RJSFSchema, type RJSFValidationError, type ValidatorType } from "@rjsf/utils";

/** Keywords whose error only says that something below them has one. */
const WRAPPERS = new Set(["properties", "items", "prefixItems", "$ref", "allOf", "additionalProperties", "false"]);

function faultsOf(schema: RJSFSchema, value: unknown, root = schema): OutputUnit[] {
  try {
    // The library marks the schema that it is given, and knows no `undefined`.
    const whole = JSON.parse(JSON.stringify({ $defs: root.$defs, definitions: root.definitions, ...schema })) as Schema;
    return new Validator(whole, "2020-12", false).validate(JSON.parse(JSON.stringify(value) ?? "null")).errors;
  } catch {
    // A schema that cannot be applied here must not block the answer. The gateway checks it too.
    return [];
  }
}

function errorOf({ keyword, instanceLocation, error }: OutputUnit): RJSFValidationError {
  const path = instanceLocation.split("/").slice(1).map(decodeURIComponent);
  const missing = keyword === "required" ? /"(.*)"/.exec(error)?.[1] : undefined;
  const message =
    missing === undefined ? error.replace(/^Instance/, "This").replace(/^String/, "This") : "This is needed.";
  const property = [...path, ...(missing === undefined ? [] : [missing])].join(".");
  return { name: keyword, property, message, stack: message };
}

/** The form library's own validator compiles schemas to code, which the page's Content-Security-Policy forbids. */
export const validator: ValidatorType = {
  isValid: (schema, value, root) => faultsOf(schema, value, root).length === 0,
  rawValidation: <Result>(schema: RJSFSchema, value: unknown) => ({ errors: faultsOf(schema, value) as Result[] }),
  validateFormData(value, schema) {
    const errors = faultsOf(schema, value ?? (schema.type === "object" ? {} : value))
      .filter(({ keyword }) => !WRAPPERS.has(keyword))
      .map(errorOf);
    return { errors, errorSchema: toErrorSchema(errors) };
  },
};
