import type { IncomingMessage } from "node:http";
import { ProtocolError } from "../../protocol/errors.ts";
import type { Options } from "../options.ts";

export function isLoopback(host: string): boolean {
  return /^(localhost|.+\.localhost|(::ffff:)?127(\.\d{1,3}){3}|::1|\[::1\])$/i.test(host);
}

/**
 * Keeps other sites' pages out: by `Origin`, and by `Host` against a name that was rebound to loopback. An
 * application's server may listen on any address, and there anyone can claim a `Host`, so the address counts too.
 */
export function guard({ headers: { host = "", origin }, socket }: IncomingMessage, options: Options): void {
  // A Unix socket has no address.
  const local = () => isLoopback(host.replace(/:\d+$/, "")) && isLoopback(socket.localAddress ?? "localhost");
  if (!options.secured && !options.noAuth && !local()) {
    throw new ProtocolError(
      "forbidden",
      "Without auth, the address and the Host header must be loopback. Set up auth, or pass --no-auth.",
    );
  }
  const own = origin !== undefined && URL.canParse(origin) && new URL(origin).host === host.toLowerCase();
  if (origin !== undefined && !own && !options.origins.includes(origin)) {
    throw new ProtocolError("forbidden", 'This origin may not use the gateway. List it in the option "origins".');
  }
}
