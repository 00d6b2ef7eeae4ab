import type { IncomingMessage } from "node:http";
import { ProtocolError } from "../protocol/errors.ts";
import type { Options } from "./options.ts";

export function isLoopback(host: string): boolean {
  return /^(localhost|.+\.localhost|127(\.\d{1,3}){3}|::1|\[::1\])$/i.test(host);
}

/** Keeps other sites' pages out: by `Origin`, and by `Host` against a name that was rebound to loopback. */
export function guard({ headers: { host = "", origin } }: IncomingMessage, options: Options): void {
  if (!options.secured && !options.noAuth && !isLoopback(host.replace(/:\d+$/, ""))) {
    throw new ProtocolError(
      "forbidden",
      "Without auth, the Host header must be a loopback name. Set up auth, or pass --no-auth.",
    );
  }
  const own = origin !== undefined && URL.canParse(origin) && new URL(origin).host === host.toLowerCase();
  if (origin !== undefined && !own && !options.origins.includes(origin)) {
    throw new ProtocolError("forbidden", 'This origin may not use the gateway. List it in the option "origins".');
  }
}
