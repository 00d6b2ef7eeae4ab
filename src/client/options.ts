export interface ClientOptions {
  /** The gateway's address, such as "https://agents.example.com". In a browser, the default is the page's origin. */
  url?: string;
  /** A function is asked again for each new connection, and before its token expires. */
  token?: string | (() => string | undefined | Promise<string | undefined>);
  /** "auto", the default, uses HTTP only where a WebSocket does not get through. */
  transport?: "auto" | "websocket" | "http";
  /**
   * After how long a silence an idle client asks whether the gateway is still there. The default is 25 s, and with
   * `Infinity` it never asks. While a command has no reply or a followed run is under way, it asks after 1.5 s.
   */
  silenceMs?: number;
  /** How long the gateway then has to answer, and how long connecting may take. The default is 10 s. */
  timeoutMs?: number;
  /** Such as `localStorage`. Waiting commands and refused text are kept there, apart for each principal. */
  storage?: Storage;
  /** In place of the platform's own, for instance to add headers. */
  fetch?: typeof fetch;
  WebSocket?: typeof WebSocket;
}

/** The address that routes are appended to. */
export function baseOf(url = ""): string {
  let parsed: URL | undefined;
  try {
    parsed = new URL(url.replace(/^ws/, "http") || "/", globalThis.location?.href);
  } catch {
    // A URL that does not parse gets the same error as one of another protocol.
  }
  if (!parsed?.protocol.startsWith("http")) {
    throw new TypeError(`The option "url" must be an address such as http://127.0.0.1:8787, not "${url}".`);
  }
  return parsed.origin + parsed.pathname.replace(/(\/v1\/socket)?\/?$/, "");
}
