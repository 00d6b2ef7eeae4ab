import { StoreUnavailable } from "../store/store.ts";

const CLOSED = "it closed the connection";
const SILENT = "it did not answer in time";

/** At start, these are also how a server treats a client that disagrees with it about TLS. */
const ADVICE: Record<string, string> = {
  [CLOSED]: "; if it takes only TLS, the URL needs rediss, and perhaps a client certificate",
  [SILENT]: "; check the address, and that the URL has rediss only if the server takes TLS",
};

const CAUSES: [pattern: RegExp, cause: string][] = [
  [/^WRONGPASS/, "the user name or password is wrong"],
  [/^NOAUTH/, "it needs a password"],
  [/ECONNREFUSED/, "the connection was refused"],
  [/ENOTFOUND|EAI_AGAIN/, "the host name was not found"],
  [/ETIMEDOUT|Socket timeout/, SILENT],
  [/ECONNRESET|EPIPE|Router is closed|max retries/, CLOSED],
  [/WRONG_VERSION_NUMBER|PACKET_LENGTH_TOO_LONG/, "it does not speak TLS"],
  [/CERTIFICATE_REQUIRED/, "it asks for a client certificate; add cert=<file> and key=<file> to the URL"],
  [/ALERT_CERTIFICATE_EXPIRED/, "it says that the client certificate has expired"],
  [/ALERT_(UNKNOWN_CA|BAD_CERTIFICATE|CERTIFICATE_UNKNOWN)/, "it does not trust the client certificate"],
  [/SELF_SIGNED|UNABLE_TO_(VERIFY|GET_ISSUER)/, "its certificate is not trusted; add ca=<file> to the URL"],
  [/ALTNAME_INVALID/, "its certificate is for another name; add servername=<name> to the URL"],
  [/Protocol error|Unknown RESP type/, "it does not speak the Redis protocol"],
];

/** A clause for whoever runs the pod. Redis quotes the arguments of a command that it does not know, so they are cut. */
export function causeOf({ message, code = "" }: NodeJS.ErrnoException): string {
  const text = `${message} ${code}`;
  const denied = /^NOPERM .* run the '(.+)' command/.exec(message);
  if (denied) return `its user lacks +${denied[1]}`;
  const known = CAUSES.find(([pattern]) => pattern.test(text));
  return known?.[1] ?? (message || code).replace(/\.?(, with args beginning with.*|\n.*)?$/s, "");
}

/** The one line that stops a pod from starting. */
export function cannotUse(what: string, error: unknown): Error {
  const cause = causeOf((error instanceof StoreUnavailable ? error.cause : error) as Error);
  return new Error(`Cannot use ${what}: ${cause}${ADVICE[cause] ?? ""}.`);
}

/** Redis answered, with an error. */
export function isRefusal(error: Error): boolean {
  return error.name === "ReplyError";
}

/** The store gave up on a command that Redis refused with this word. */
export function isRefusalOf(word: string, error: unknown): boolean {
  return error instanceof StoreUnavailable && (error.cause as Error).message.startsWith(word);
}

/** A refusal that ends by itself, or on another server. */
export function isPassing({ message }: Error): boolean {
  return /^(MOVED|ASK|TRYAGAIN|CLUSTERDOWN|LOADING|READONLY|MASTERDOWN|NOREPLICAS|NOSCRIPT|BUSY|UNBLOCKED)\b/.test(
    message,
  );
}

export function unavailable(cause: Error): StoreUnavailable {
  if (cause.message.startsWith("OOM"))
    return new StoreUnavailable("Redis is out of memory. Deleting threads makes room.", { cause });
  const refused = isRefusal(cause) && !isPassing(cause);
  return new StoreUnavailable(refused ? "Redis refused the command." : "Redis is out of reach.", { cause });
}
