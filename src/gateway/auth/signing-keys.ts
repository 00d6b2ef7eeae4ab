import { setTimeout as sleep } from "node:timers/promises";
import { createRemoteJWKSet, errors, type JWTVerifyGetKey } from "jose";
import type { Logger } from "pino";
import { ProtocolError } from "../../protocol/errors.ts";

const FRESH_MS = 600_000;
/** How long known keys go on working while their provider is out of reach. */
const STALE_MS = 6 * 3_600_000;
/** Anyone can send a token that names an unknown key, so the provider is asked no more often than this. */
const PAUSE_MS = 2000;
/** How long a token with a known key waits for a refresh, which is enough for a provider that is up. */
const REFRESH_WAIT_MS = 1000;

/** Finds a token's key in an identity provider's JWKS. Rejects with `unavailable` when it cannot tell. */
export function signingKeys(url: string, log: Logger): JWTVerifyGetKey {
  // With no ages, jose only fetches when it is told to.
  const keys = createRemoteJWKSet(new URL(url), { cacheMaxAge: Infinity, cooldownDuration: Infinity });
  let fetchedAt = -Infinity;
  let triedAt = -Infinity;
  let failing = false;
  let pending: Promise<void> | undefined;

  async function fetchKeys(): Promise<void> {
    const pause = triedAt + PAUSE_MS - Date.now();
    if (pause > 0) await sleep(Math.min(pause, PAUSE_MS));
    try {
      await keys.reload();
      [fetchedAt, failing] = [Date.now(), false];
    } catch (err) {
      log.warn({ err }, "cannot get the signing keys");
      failing = true;
    }
    triedAt = Date.now();
  }
  const refresh = () => (pending ??= fetchKeys().finally(() => (pending = undefined)));

  return async (header, token) => {
    const age = Date.now() - fetchedAt;
    if (age < STALE_MS) {
      if (age > FRESH_MS) await Promise.race([refresh(), sleep(failing ? 0 : REFRESH_WAIT_MS)]);
      try {
        return await keys(header, token);
      } catch (error) {
        if (!(error instanceof errors.JWKSNoMatchingKey)) throw error;
      }
    }
    await refresh();
    if (failing) throw new ProtocolError("unavailable", "The keys that sign tokens are out of reach.");
    return keys(header, token);
  };
}
