import * as z from "zod/mini";

export const errorCodeSchema = z.enum([
  "bad_request",
  "unauthenticated",
  "forbidden",
  "not_found",
  "busy",
  "conflict",
  "confirmation_required",
  "limit",
  "rate_limited",
  "unavailable",
  "internal",
]);
export type ErrorCode = z.infer<typeof errorCodeSchema>;

export const errorSchema = z.object({
  code: errorCodeSchema,
  message: z.string(),
  details: z.optional(z.looseObject({})),
});
export type ErrorBody = z.infer<typeof errorSchema>;

/** A refused command. Its message is meant for the client. */
export class ProtocolError extends Error {
  override readonly name = "ProtocolError";
  readonly code: ErrorCode;
  readonly details: ErrorBody["details"];

  constructor(code: ErrorCode, message: string, details?: ErrorBody["details"]) {
    super(message);
    this.code = code;
    this.details = details;
  }

  toJSON(): ErrorBody {
    return { code: this.code, message: this.message, ...(this.details && { details: this.details }) };
  }
}

/** The refusal of something past one of the limits that `hello` reports. */
export function pastLimit(problem: string, limit: string, value: number): ProtocolError {
  return new ProtocolError("limit", `${problem}: ${limit} is ${value}.`, { limit });
}

export const closeCodes = {
  tooLarge: 1009,
  goingAway: 1012,
  unauthenticated: 4401,
  noHello: 4408,
  flooding: 4429,
} as const;
