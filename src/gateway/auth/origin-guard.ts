import type { IncomingMessage } from "node:http";
import { ProtocolError } from "../../protocol/errors.ts";

/** Among the origins, this stands for every page on this machine. */
export const LOOPBACK_ORIGINS = "loopback";

interface Guarded {
  secured: boolean;
  noAuth: boolean;
  origins: string[];
}

export function isLoopback(host: string): boolean {
  return /^(localhost|.+\.localhost|(::ffff:)?127(\.\d{1,3}){3}|::1|\[::1\])$/i.test(host);
}

/**
 * Keeps other sites' pages out: by `Origin`, and by `Host` against a name that was rebound to loopback. An
 * application's server may listen on any address, and there anyone can claim a `Host`, so the address counts too.
 */
export function guard({ headers: { host = "", origin }, socket }: IncomingMessage, options: Guarded): void {
  // A Unix socket has no address.
  const local = () => isLoopback(host.replace(/:\d+$/, "")) && isLoopback(socket.localAddress ?? "localhost");
  if (!options.secured && !options.noAuth && !local()) {
    throw new ProtocolError(
      "forbidden",
      "Without auth, the address and the Host header must be loopback. Set up auth, or pass --no-auth.",
    );
  }
  if (origin === undefined) return;
  const page = URL.canParse(origin) ? new URL(origin) : undefined;
  const nearby = page && options.origins.includes(LOOPBACK_ORIGINS) && isLoopback(page.hostname);
  if (page?.host !== host.toLowerCase() && !nearby && !options.origins.includes(origin)) {
    throw new ProtocolError("forbidden", 'This origin may not use the gateway. List it in the option "origins".');
  }
}
