import type { IncomingMessage } from "node:http";
import { errors, jwtVerify, type JWTPayload } from "jose";
import { LRUCache } from "lru-cache";
import type { Logger } from "pino";
import { ProtocolError } from "../../protocol/errors.ts";
import { isFields } from "../../protocol/parse.ts";
import type { Fields } from "../../protocol/view.ts";
import type { Principal } from "../../sessions/access/access.ts";
import type { User } from "../../sessions/hooks.ts";
import { isHttpException, statusOf } from "../../sessions/access/langgraph-auth.ts";
import type { Options } from "../options.ts";
import { applicationRefusal } from "../replies.ts";
import type { Caller } from "./authenticate.ts";
import { signingKeys } from "./signing-keys.ts";
import { headerPicker, isCredential } from "./graph-headers.ts";

export const ANONYMOUS: Principal = { id: "anonymous" };

/** How far ahead the clock of a token's issuer may be. Expiry is checked again, with no tolerance. */
const CLOCK_SKEW_SECONDS = 30;
/** A page sends one token with each of its requests, and checking a signature takes two trips to Node's thread pool. */
const CHECKED_TOKENS = { maxSize: 1024 * 1024, sizeCalculation: (_: string, token: string) => 2 * token.length };
const TOKEN_PROTOCOL = "bearer.";

/** Tells who is calling. */
export class Identity {
  readonly #userFields: string[];
  readonly #log: Logger;
  readonly #verify: ((token: string) => Promise<Fields>) | undefined;
  readonly #authenticate: ((request: Request) => unknown) | undefined;
  readonly #pickHeaders: ReturnType<typeof headerPicker> | undefined;

  constructor({ auth, authenticate, langgraphAuth, userFields, configurableHeaders }: Options, log: Logger) {
    this.#userFields = userFields;
    this.#log = log;
    this.#pickHeaders = configurableHeaders && headerPicker(configurableHeaders);
    for (const name of configurableHeaders?.include.filter(isCredential) ?? [])
      log.warn(
        `graphs are never given the header "${name}", as it holds a credential; they find the caller in langgraph_auth_user`,
      );
    this.#authenticate = authenticate ?? langgraphAuth?.authenticate;
    this.#verify = auth && verifier(auth, log);
  }

  /** Whether identifying needs more of the request than a token. */
  get readsRequest(): boolean {
    return this.#authenticate !== undefined || this.#pickHeaders !== undefined;
  }

  /** Rejects with `unauthenticated`, or with `unavailable` when it cannot tell. */
  async identify(request: IncomingMessage | undefined, token = request && tokenOf(request)): Promise<Principal> {
    const principal = await this.#caller(request, token);
    const headers = request && this.#pickHeaders?.(request.headers);
    return headers ? { ...principal, headers } : principal;
  }

  /** The principal that the application's own code names. Without auth, a principal is only an id. */
  vouchedFor(caller: Caller): Principal {
    const principal = this.#principal(caller);
    return this.#authenticate || this.#verify ? { ...principal, expiresAt: undefined } : { id: principal.id };
  }

  async #caller(request: IncomingMessage | undefined, token: string | undefined): Promise<Principal> {
    if (this.#authenticate) return this.#principal(await this.#askApplication(request!, token));
    if (!this.#verify) return ANONYMOUS;
    if (!token) throw unauthenticated('There is no token. Send it as "Authorization: Bearer", or in hello.');
    return this.#principal(await this.#verify(token));
  }

  async #askApplication({ headers, method, url }: IncomingMessage, token: string | undefined): Promise<unknown> {
    try {
      const request = new Request(`http://${headers.host}${url}`, { method });
      for (const [name, value] of Object.entries(headers)) request.headers.set(name, String(value));
      if (token) request.headers.set("authorization", `Bearer ${token}`);
      return await this.#authenticate!(request);
    } catch (error) {
      // The message may quote the credentials.
      this.#log.debug({ type: (error as Error | undefined)?.name, status: statusOf(error) }, "authenticate threw");
      if ((statusOf(error) ?? 0) >= 500)
        throw new ProtocolError("unavailable", "The credentials could not be checked.");
      // Any other error with a status, such as a provider's, was not written for the caller to read.
      if (isHttpException(error)) throw applicationRefusal(statusOf(error) ?? 401, error.message);
      return undefined;
    }
  }

  #principal(caller: unknown): Principal {
    const fields = typeof caller === "string" ? { identity: caller } : isFields(caller) ? caller : {};
    const { identity, permissions, exp, display_name = identity } = fields;
    if (typeof identity !== "string" || identity === "" || fields.is_authenticated === false) {
      throw unauthenticated("The credentials were not accepted.");
    }
    // Stored as UTF-8, two such identities would become one.
    if (/\p{Surrogate}/u.test(identity)) throw unauthenticated("The identity is not valid Unicode.");
    const expiresAt = typeof exp === "number" ? exp * 1000 : undefined;
    if ((expiresAt ?? Infinity) <= Date.now()) throw unauthenticated("The token has expired.");
    const core: User = {
      identity,
      permissions: Array.isArray(permissions) ? permissions.filter((each) => typeof each === "string") : [],
      display_name,
      is_authenticated: true,
    };
    const named = Object.fromEntries(this.#userFields.map((name) => [name, fields[name]]));
    // With spreads, V8 would give each connection's objects a shape of their own.
    const withCore = (others: Fields) => Object.fromEntries([others, core].flatMap(Object.entries)) as User;
    return { id: identity, claims: withCore(fields), user: withCore(named), expiresAt };
  }
}

/** A browser cannot set a socket's headers, but it can offer the subprotocol `bearer.<token>`. */
export function tokenOf({ headers }: IncomingMessage): string | undefined {
  const offered = headers["sec-websocket-protocol"]?.split(/,\s*/).find((each) => each.startsWith(TOKEN_PROTOCOL));
  return /^Bearer +(\S+)$/i.exec(headers.authorization ?? "")?.[1] ?? offered?.slice(TOKEN_PROTOCOL.length);
}

function verifier(
  { jwtSecret, jwksUrl, issuer, audience, claims: wanted = {} }: NonNullable<Options["auth"]>,
  log: Logger,
) {
  const options = { issuer, audience, requiredClaims: ["exp", "sub"], clockTolerance: CLOCK_SKEW_SECONDS };
  const secret = jwtSecret === undefined ? undefined : new TextEncoder().encode(jwtSecret);
  const keys = jwksUrl === undefined ? undefined : signingKeys(jwksUrl, log);
  if (!secret && !keys) return undefined;
  const key = keys ?? (() => secret!);
  // A provider can withdraw a key, but a secret stays. So only a secret's tokens are remembered, as their claims' JSON.
  const checked = keys ? undefined : new LRUCache<string, string>(CHECKED_TOKENS);

  return async (token: string): Promise<Fields> => {
    const known = checked?.get(token);
    if (known) return JSON.parse(known) as Fields;
    let claims: JWTPayload;
    try {
      claims = (await jwtVerify(token, key, { ...options, ...(secret && { algorithms: ["HS256", "HS384", "HS512"] }) }))
        .payload;
    } catch (error) {
      if (error instanceof ProtocolError) throw error;
      if (error instanceof errors.JWTExpired) throw unauthenticated("The token has expired.");
      const claim =
        error instanceof errors.JWTClaimValidationFailed ? `: its "${error.claim}" is missing or wrong` : "";
      throw unauthenticated(`The token is not valid${claim}.`);
    }
    for (const [name, values] of Object.entries(wanted)) {
      if (![values].flat().includes(claims[name] as string))
        throw unauthenticated(`The token is not valid: its "${name}" is missing or wrong.`);
    }
    const scopes = typeof claims.scope === "string" ? claims.scope.split(" ") : [];
    const caller = { permissions: scopes, ...claims, identity: claims.sub };
    checked?.set(token, JSON.stringify(caller));
    return caller;
  };
}

export function unauthenticated(message: string): ProtocolError {
  return new ProtocolError("unauthenticated", message);
}
