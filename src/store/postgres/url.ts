import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import pg from "pg";

const SSL_MODES = ["disable", "prefer", "require", "verify-ca", "verify-full"];
const BINDINGS = ["disable", "prefer", "require"];

/** Other ways to ask for TLS, and the `sslmode` that each means. The driver checks the certificate for `ssl=true`. */
const OLDER_SPELLINGS = [
  ["ssl", "true", "verify-full"],
  ["ssl", "1", "verify-full"],
  ["ssl", "no-verify", "require"],
  ["requiressl", "1", "require"],
] as const;

/** The variables that psql reads for what its URL leaves out. */
const VARIABLES = {
  sslmode: "PGSSLMODE",
  sslrootcert: "PGSSLROOTCERT",
  sslcert: "PGSSLCERT",
  sslkey: "PGSSLKEY",
  channel_binding: "PGCHANNELBINDING",
  sslcrl: "PGSSLCRL",
  sslcrldir: "PGSSLCRLDIR",
  require_auth: "PGREQUIREAUTH",
  requirepeer: "PGREQUIREPEER",
  gssencmode: "PGGSSENCMODE",
  sslcertmode: "PGSSLCERTMODE",
  ssl_min_protocol_version: "PGSSLMINPROTOCOLVERSION",
};

/** Values with which psql makes a check that the driver would silently leave out. */
const UNCHECKED = {
  sslcrl: /./,
  sslcrldir: /./,
  require_auth: /./,
  requirepeer: /./,
  gssencmode: /^require$/,
  sslcertmode: /^require$/,
  ssl_min_protocol_version: /^TLSv1\.3$/i,
};

export interface Server {
  url: string;
  /** The same without TLS, if the URL allows that for a server which turns TLS down. */
  plainUrl: string | undefined;
  channelBinding: string;
  /** `host:port`, which is all of a URL that messages may show. */
  address: string;
}

/** No error quotes the text, as any part of a malformed one may be the password. */
export function parseUrl(text: string): Server {
  const [, base, query] = /^(postgres(?:ql)?:\/\/[^?]*)(?:\?(.*))?$/.exec(text.trim()) ?? [];
  if (!base) refuse("it must start with postgres:// or postgresql://");
  if (/#|:\/\/.*\/.*@/.test(base)) refuse("percent-encode each @, /, ? and # in a password");
  const parameters = new URLSearchParams(query);
  const mode = settleTls(parameters);
  const channelBinding = parameters.get("channel_binding") ?? "prefer";
  if (!BINDINGS.includes(channelBinding)) refuse(`channel_binding must be one of ${BINDINGS.join(", ")}`);
  for (const [name, strict] of Object.entries(UNCHECKED))
    if (strict.test(parameters.get(name) ?? "")) refuse(`Threadwire cannot make the check that ${name} asks for`);
  // Hosts hand out URLs that are meant for psql, and the driver reads `sslmode` as psql does only when it is told to.
  parameters.set("uselibpqcompat", "true");
  const urlWith = (sslmode: string) => `${base}?${new URLSearchParams({ ...Object.fromEntries(parameters), sslmode })}`;
  try {
    const { host, port } = new pg.Client({ connectionString: urlWith(mode) });
    const plainUrl = mode === "prefer" ? urlWith("disable") : undefined;
    return { url: urlWith(mode), plainUrl, channelBinding, address: `${host}:${port}` };
  } catch (error) {
    const { path, code } = error as NodeJS.ErrnoException;
    if (path) refuse(`the file ${path} cannot be read (${code})`);
    refuse("it takes one host and port; percent-encode each @, /, ?, # and % in a password");
  }
}

/** Fills in what psql would take from its surroundings, and returns the `sslmode` that then holds. */
function settleTls(parameters: URLSearchParams): string {
  const implied = OLDER_SPELLINGS.find(([name, value]) => parameters.get(name) === value);
  if (implied && !parameters.has("sslmode")) parameters.set("sslmode", implied[2]);
  for (const [name, variable] of Object.entries(VARIABLES))
    if (!parameters.has(name) && process.env[variable]) parameters.set(name, process.env[variable]);
  if (parameters.get("sslrootcert") === "system") {
    parameters.delete("sslrootcert");
    return "verify-full";
  }
  // A URL that names files for TLS and no mode does not go without TLS.
  const hasFiles = parameters.has("sslrootcert") || parameters.has("sslcert");
  const mode = parameters.get("sslmode") ?? (hasFiles ? "verify-full" : "prefer");
  if (!SSL_MODES.includes(mode)) refuse(`sslmode must be one of ${SSL_MODES.join(", ")}`);
  const usual = join(homedir(), ".postgresql/root.crt");
  if (/^(require|verify)/.test(mode) && !parameters.has("sslrootcert") && existsSync(usual))
    parameters.set("sslrootcert", usual);
  if (mode === "verify-ca" && !parameters.has("sslrootcert")) refuse("sslmode=verify-ca needs sslrootcert=<file>");
  return mode;
}

function refuse(why: string): never {
  throw new Error(`The Postgres URL is not valid: ${why}.`);
}
