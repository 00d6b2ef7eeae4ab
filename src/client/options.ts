export interface ClientOptions {
  /** The gateway's address, such as "https://agents.example.com". In a browser, the default is the page's origin. */
  url?: string;
  /**
   * The bearer token, or a function that gives one. A function is called for each new connection, and before its token
   * expires.
   */
  token?: string | (() => string | undefined | Promise<string | undefined>);
  /** "auto", the default, uses HTTP only where a WebSocket does not get through. */
  transport?: "auto" | "websocket" | "http";
  /**
   * After how long a silence an idle client asks whether the gateway is still there. The default is 25 s, and with
   * `Infinity` it never asks. While a command has no reply or a followed run is under way, it asks after 1.5 s.
   */
  silenceMs?: number;
  /**
   * How long the gateway has to answer an idle client's ping, and how long connecting may take. The default is 10 s.
   */
  timeoutMs?: number;
  /**
   * Where waiting commands and refused text outlast a reload, such as `localStorage`. Each principal's are kept apart.
   */
  storage?: Storage;
  /** Replaces the platform's `fetch`, for instance to add headers. */
  fetch?: typeof fetch;
  /** Replaces the platform's `WebSocket`. */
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
