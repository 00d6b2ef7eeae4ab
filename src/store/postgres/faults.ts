import pg from "pg";
import { StoreUnavailable } from "../store.ts";

const CAUSES: [pattern: RegExp, cause: string][] = [
  [/28P01|SASL authentication failed|password authentication failed/, "the user name or password is wrong"],
  [/client password must be/, "it needs a password"],
  [/ 55P03$| 57014$/, "it cancelled a statement that was too slow, as when the tables are locked"],
  [/ 25006$/, "it is read-only"],
  [/ECONNREFUSED/, "the connection was refused"],
  [/ENOTFOUND|EAI_AGAIN/, "the host name was not found"],
  [/ETIMEDOUT|timeout (exceeded|expired)|(read|connection) timeout/, "it did not answer in time"],
  [/ECONNRESET|EPIPE|Connection terminated/, "it closed the connection"],
  [/does not support SSL/, "it does not speak TLS"],
  [/(no encryption|SSL off) 28000/, "it does not admit this user without TLS; add sslmode=verify-full to the URL"],
  [/SELF_SIGNED|UNABLE_TO_(VERIFY|GET_ISSUER)/, "its certificate is not trusted; add sslrootcert=<file> to the URL"],
  [/ALTNAME_INVALID/, "its certificate is for another name"],
];

/** A clause for whoever runs the pod. */
export function causeOf({ message, code = "" }: NodeJS.ErrnoException): string {
  const known = CAUSES.find(([pattern]) => pattern.test(`${message} ${code}`));
  return known?.[1] ?? (message || code).replace(/\.?(\n.*)?$/s, "");
}

/** The one line that stops a pod from starting. */
export function cannotUse(address: string, error: unknown): Error {
  const cause = causeOf((error instanceof StoreUnavailable ? error.cause : error) as Error);
  return new Error(`Cannot use Postgres at ${address}: ${cause}.`);
}

/**
 * Postgres answered, and would answer the same again. That leaves out the codes of a broken connection (08), a deadlock (40),
 * too many connections (53300), a server that starts or stops (57P), one that is read-only, and a cancelled statement.
 */
export function isRefusal(error: unknown): boolean {
  if (!(error instanceof pg.DatabaseError)) return false;
  return !/^(08|40|53300|57P)/.test(error.code ?? "") && !isReadOnly(error) && !isCancelled(error);
}

/** The server gave the statement up, as it ran or waited for a lock for too long. */
export function isCancelled({ code }: NodeJS.ErrnoException): boolean {
  return code === "55P03" || code === "57014";
}

export function isReadOnly({ code }: NodeJS.ErrnoException): boolean {
  return code === "25006";
}

/** The statement failed, and its connection is as good as before. */
export function keepsConnection(error: Error): boolean {
  return isRefusal(error) || isCancelled(error) || isDeadlock(error);
}

/** Postgres undid the statement to let another one through. */
export function isDeadlock({ code = "" }: NodeJS.ErrnoException): boolean {
  return code.startsWith("40");
}

export function unavailable(cause: NodeJS.ErrnoException): StoreUnavailable {
  if (cause.code === "53100") return new StoreUnavailable("Postgres is out of disk space.", { cause });
  if (isCancelled(cause)) return new StoreUnavailable("Postgres did not answer in time.", { cause });
  const message = isRefusal(cause) ? "Postgres refused the command." : "Postgres is out of reach.";
  return new StoreUnavailable(message, { cause });
}
