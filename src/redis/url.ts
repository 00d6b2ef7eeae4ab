import { readFileSync } from "node:fs";
import { isIP } from "node:net";
import { createSecureContext, type ConnectionOptions } from "node:tls";

export type Mode = "standalone" | "sentinel" | "cluster";

/** What a connection needs besides its address. */
export interface Login {
  username?: string;
  password?: string;
  db?: number;
  tls?: ConnectionOptions;
}

export interface Deployment {
  mode: Mode;
  /** Each is `host:port`, as Redis itself writes it: with no brackets around an IPv6 host. */
  addresses: string[];
  login: Login;
  sentinel?: { master: string; login: Login };
}

const FORM = /^redis(s?)(?:\+(sentinel|cluster))?:\/\/(?:([^/?#]*)@)?([^/?#@]*)([^?#@]*)(?:\?([^#@]*))?$/;
const HOST = /^(?:\[([\da-f:.]+)\]|([\w.-]+))(?::(\d{1,5}))?$/i;
const PATHS = {
  standalone: { form: /^\/?(?<db>\d*)$/, rule: "its path must be a database number" },
  sentinel: { form: /^\/(?<master>[^/]+)\/?(?<db>\d*)$/, rule: "its path must be /<master name>[/<database>]" },
  cluster: { form: /^\/?0?$/, rule: "a cluster has only database 0" },
};
const TLS_PARAMETERS = ["ca", "cert", "key", "servername", "verify"];
const SENTINEL_PARAMETERS = ["sentinel_username", "sentinel_password"];

/** `URL` cannot hold a list of hosts. No error quotes the text, as any part of a malformed one may be the password. */
export function parseUrl(url: string): Deployment {
  const match = FORM.exec(url.trim());
  if (!/^\s*rediss?(\+sentinel|\+cluster)?:\/\//.test(url))
    refuse("it must start with redis://, redis+sentinel:// or redis+cluster:// (rediss for TLS)");
  if (!match) refuse("percent-encode each @, /, ? and # in a password");
  const [, secure, kind = "standalone", credentials = "", hosts = "", path = "", query = ""] = match;
  const mode = kind as Mode;
  const addresses = hosts.split(",").map((host) => addressOf(host, mode === "sentinel" ? 26379 : 6379));
  if (mode === "standalone" && addresses.length > 1) refuse("several hosts need redis+sentinel:// or redis+cluster://");
  const { db, master } = (PATHS[mode].form.exec(path) ?? refuse(PATHS[mode].rule)).groups ?? {};

  const parameters = Object.fromEntries(new URLSearchParams(query.replaceAll("+", "%2B")));
  const allowed = [...(secure ? TLS_PARAMETERS : []), ...(master ? SENTINEL_PARAMETERS : [])];
  for (const name of Object.keys(parameters).filter((given) => !allowed.includes(given))) {
    if (TLS_PARAMETERS.includes(name)) refuse(`${name} needs TLS, so start it with rediss`);
    refuse(`it has an unknown parameter; this form takes ${allowed.join(", ") || "none"}`);
  }

  const tls = secure ? tlsOf(parameters) : undefined;
  const [username = "", ...password] = credentials.split(":");
  if (username && password.length === 0) refuse("write user:password@ or :password@ before the host");
  const login = { username: decode(username), password: decode(password.join(":")), db: Number(db ?? 0), tls };
  if (!master) return { mode, addresses, login };
  if (parameters.sentinel_username && parameters.sentinel_password === undefined)
    refuse("sentinel_username needs sentinel_password");
  const sentinelLogin = { username: parameters.sentinel_username, password: parameters.sentinel_password, tls };
  return { mode, addresses, login, sentinel: { master: decode(master), login: sentinelLogin } };
}

export function splitAddress(address: string): { host: string; port: number } {
  const colon = address.lastIndexOf(":");
  return { host: address.slice(0, colon), port: Number(address.slice(colon + 1)) };
}

function addressOf(text: string, defaultPort: number): string {
  const [, ipv6, host = ipv6, port = defaultPort] = HOST.exec(text) ?? [];
  if (!host || Number(port) < 1 || Number(port) > 65_535)
    refuse("each host must be a name or an address, with an optional port from 1 to 65535");
  return `${host}:${Number(port)}`;
}

function tlsOf({ ca, cert, key, servername, verify = "true" }: Record<string, string>): ConnectionOptions {
  if (verify !== "true" && verify !== "false") refuse("verify must be true or false");
  if (!cert !== !key) refuse("cert and key go together");
  if (servername && isIP(servername)) refuse("servername must be a name, not an address");
  const files = { ca: pem("ca", ca), cert: pem("cert", cert), key: pem("key", key) };
  try {
    createSecureContext(files);
  } catch (error) {
    const mismatch = (error as NodeJS.ErrnoException).code?.endsWith("MISMATCH");
    refuse(mismatch ? "its key is not the key of its cert" : "its cert or key file is damaged, or has a passphrase");
  }
  return { ...files, servername, rejectUnauthorized: verify === "true" };
}

function pem(parameter: string, path: string | undefined): string | undefined {
  if (path === undefined) return undefined;
  let text: string;
  try {
    text = readFileSync(path, "utf8");
  } catch (error) {
    refuse(`its ${parameter} file cannot be read (${(error as NodeJS.ErrnoException).code})`);
  }
  if (!text.includes("-----BEGIN ")) refuse(`its ${parameter} file is not in PEM format`);
  const kind = parameter === "key" ? "PRIVATE KEY" : "CERTIFICATE";
  return text.includes(`${kind}-----`) ? text : refuse(`its ${parameter} file holds no ${kind.toLowerCase()}`);
}

function decode(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    return refuse("write a % in a name or password as %25");
  }
}

function refuse(why: string): never {
  throw new Error(`The Redis URL is not valid: ${why}.`);
}
