import type { IncomingMessage } from "node:http";
import { isIP } from "node:net";
import { ProtocolError } from "../../protocol/errors.ts";

/** Among the origins, this stands for every page on this machine. */
export const LOOPBACK_ORIGINS = "loopback";

interface Guarded {
  secured: boolean;
  noAuth: boolean;
  hosts: string[];
  origins: string[];
}

export function isLoopback(host: string): boolean {
  return /^(localhost|.+\.localhost|(::ffff:)?127(\.\d{1,3}){3}|::1|\[::1\])$/i.test(host);
}

/** Keeps other sites' pages out. */
export function guard(request: IncomingMessage, options: Guarded): void {
  if (!options.secured) guardHost(request, options);
  const { host = "", origin } = request.headers;
  if (origin === undefined) return;
  const page = URL.canParse(origin) ? new URL(origin) : undefined;
  const nearby = page && options.origins.includes(LOOPBACK_ORIGINS) && isLoopback(page.hostname);
  if (page?.host !== host.toLowerCase() && !nearby && !options.origins.includes(origin)) {
    throw new ProtocolError("forbidden", 'This origin may not use the gateway. List it in the option "origins".');
  }
}

/**
 * A site can point its own name at this machine, and its pages then have the same origin as the gateway. Without auth,
 * only the name in `Host` gives such a request away. Nobody can do that with `localhost` or an IP address.
 */
function guardHost({ headers: { host = "" }, socket }: IncomingMessage, { noAuth, hosts }: Guarded): void {
  const name = host.replace(/:\d+$/, "").toLowerCase();
  const isAddress = isIP(name.replace(/^\[(.*)\]$/, "$1")) !== 0;
  // An application's own server may listen on any address. A Unix socket has none.
  const remote = !isLoopback(socket.localAddress ?? "localhost") || (isAddress && !isLoopback(name));
  if (remote && !noAuth)
    throw new ProtocolError("forbidden", "Without auth, only loopback is served. Set up auth, or pass --no-auth.");
  const lists = (each: string) => (each.startsWith("*") ? name.endsWith(each.slice(1)) : name === each);
  if (!isAddress && !isLoopback(name) && !hosts.some(lists)) {
    throw new ProtocolError(
      "forbidden",
      `Without auth, the gateway does not answer to the name "${name.slice(0, 253)}". Set up auth, or list it in --hosts.`,
    );
  }
}
