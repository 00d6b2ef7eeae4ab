import type { IncomingHttpHeaders } from "node:http";

/** Header names, in which `*` stands for any text. */
export interface HeaderPatterns {
  include: string[];
  exclude?: string[] | undefined;
}

const CREDENTIALS = /^((proxy-)?authorization|cookie|sec-websocket-protocol|x-(api|service)-key)$/;
/** A pattern may match more than its author had in mind, so such a header must be listed by its whole name. */
const LIKE_A_CREDENTIAL = /auth|token|secret|key|cookie|password|credential|jwt|signature|assertion|oidc/;

export function isCredential(name: string): boolean {
  return CREDENTIALS.test(name.toLowerCase());
}

/** Returns the function that picks the headers which graphs may read. They are stored with each run. */
export function headerPicker({ include, exclude = [] }: HeaderPatterns) {
  const named = new Set(include.map((name) => name.toLowerCase()));
  const [included, excluded] = [matcher(include), matcher(exclude)];
  const allows = (name: string) =>
    !isCredential(name) && !excluded(name) && (named.has(name) || (included(name) && !LIKE_A_CREDENTIAL.test(name)));
  return (headers: IncomingHttpHeaders): Record<string, string> | undefined => {
    const picked = Object.entries(headers).filter(([name]) => allows(name));
    return picked.length > 0 ? Object.fromEntries(picked.map(([name, value]) => [name, String(value)])) : undefined;
  };
}

/** Tests a text against patterns in which `*` stands for any text, without regard to case. */
export function matcher(patterns: string[]): (text: string) => boolean {
  const sources = patterns.map((pattern) => pattern.replaceAll(/[^\w*]/g, "\\$&").replaceAll("*", ".*"));
  const any = new RegExp(`^(${sources.join("|")})$`, "i");
  return (text) => any.test(text);
}
