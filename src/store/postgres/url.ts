import pg from "pg";

const SSL_MODES = ["disable", "prefer", "require", "verify-ca", "verify-full"];

export interface Server {
  url: string;
  /** `host:port`, which is all of a URL that messages may show. */
  address: string;
}

/** No error quotes the text, as any part of a malformed one may be the password. */
export function parseUrl(text: string): Server {
  const [, base, query] = /^(postgres(?:ql)?:\/\/[^?]*)(?:\?(.*))?$/.exec(text.trim()) ?? [];
  if (!base) refuse("it must start with postgres:// or postgresql://");
  if (/#|:\/\/.*\/.*@/.test(base)) refuse("percent-encode each @, /, ? and # in a password");
  const parameters = new URLSearchParams(query);
  if (parameters.get("sslrootcert") === "system") {
    parameters.delete("sslrootcert");
    parameters.set("sslmode", "verify-full");
  }
  const mode = parameters.get("sslmode");
  if (mode !== null && !SSL_MODES.includes(mode)) refuse(`sslmode must be one of ${SSL_MODES.join(", ")}`);
  if (mode === "verify-ca" && !parameters.has("sslrootcert")) refuse("sslmode=verify-ca needs sslrootcert=<file>");
  // Hosts hand out URLs that are meant for psql, and the driver reads `sslmode` as psql does only when it is told to.
  parameters.set("uselibpqcompat", "true");
  const url = `${base}?${parameters.toString()}`;
  try {
    const { host, port } = new pg.Client({ connectionString: url });
    return { url, address: `${host}:${port}` };
  } catch (error) {
    const { path, code } = error as NodeJS.ErrnoException;
    if (path) refuse(`the file ${path} cannot be read (${code})`);
    refuse("it takes one host and port; percent-encode each @, /, ?, # and % in a password");
  }
}

function refuse(why: string): never {
  throw new Error(`The Postgres URL is not valid: ${why}.`);
}
