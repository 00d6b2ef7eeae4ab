import type { ContentfulStatusCode } from "hono/utils/http-status";
import { nanoid } from "nanoid";
import type { Logger } from "pino";
import { EngineLost } from "../engines/engine.ts";
import { ProtocolError, type ErrorCode } from "../protocol/errors.ts";
import type { Reply } from "../protocol/frames.ts";
import { StoreUnavailable } from "../store/store.ts";
import type { Metrics } from "../telemetry/metrics.ts";

/** The refusals that are already in the metrics. One can pass through several layers, and must count once. */
const counted = new WeakSet<ProtocolError>();

const HTTP_STATUS = {
  bad_request: 400,
  unauthenticated: 401,
  forbidden: 403,
  not_found: 404,
  busy: 409,
  conflict: 409,
  confirmation_required: 409,
  limit: 413,
  rate_limited: 429,
  internal: 500,
  unavailable: 503,
} as const satisfies Record<ErrorCode, number>;

/** The status that stands for a refusal. One that the application made has the status which the application chose. */
export function httpStatus({ code, details }: ProtocolError): ContentfulStatusCode {
  return (details?.status as ContentfulStatusCode | undefined) ?? HTTP_STATUS[code];
}

/** What a client is told when the application's own code turns it away with this status and message. */
export function applicationRefusal(status: number, message: string): ProtocolError {
  const usual = status >= 500 ? "unavailable" : status === 429 ? "rate_limited" : "forbidden";
  const code = status === 401 ? "unauthenticated" : usual;
  const own = status >= 400 && status !== HTTP_STATUS[code];
  return new ProtocolError(code, message, own ? { status } : undefined);
}

export function success(id: Reply["id"], result: object): Reply {
  return { type: "reply", id, ok: true, result: { ...result } };
}

export function failure(id: Reply["id"], error: ProtocolError): Reply {
  return { type: "reply", id, ok: false, error: error.toJSON() };
}

/** What a client is told of anything thrown. A fault of the gateway is logged, and only its id goes out. */
export function refusalFor(
  err: unknown,
  { log, metrics }: { log: Logger; metrics: Metrics },
  ids: object,
): ProtocolError {
  if (err instanceof ProtocolError && counted.has(err)) return err;
  const refusal = explain(err, log, ids);
  counted.add(refusal);
  metrics.refusals.inc({ code: refusal.code });
  log.debug({ ...ids, code: refusal.code }, "refused");
  return refusal;
}

function explain(err: unknown, log: Logger, ids: object): ProtocolError {
  if (err instanceof ProtocolError) return err;
  if (err instanceof StoreUnavailable) {
    log.warn({ ...ids, err }, "the store is unavailable");
    return new ProtocolError("unavailable", `${err.message} Send the command again with the same key.`);
  }
  // A client sends the command again after `unavailable`, which must not happen to one that ends engines by itself.
  if (err instanceof EngineLost && !err.guilty) {
    log.warn({ ...ids, err }, "no engine could answer");
    return new ProtocolError(
      "unavailable",
      "The agent could not be reached. Send the command again with the same key.",
    );
  }
  const error_id = nanoid(12);
  log.error({ ...ids, error_id, err }, "a command failed");
  return new ProtocolError("internal", "The gateway failed. Its log has the cause under this id.", { id: error_id });
}
