const MASK = "[masked]";
/** How the name of a parameter, a header or a field ends when its value is a credential. */
const SECRET_NAME = "(?:key|token|secret|password|passwd|pwd|credentials?|signature|authorization)";

// Each pattern's first group is kept, and the rest of its match is masked. A graph's error can be of any size and can
// quote a user, so no pattern may take more than linear time.
const PATTERNS = [
  // The password of a URL, up to the last "@" before the path. People forget to encode an "@" or a "/" in it, so the
  // second choice takes a slash too, unless what stands before that is a port.
  /(:\/\/[^\s:/]*:)(?:[^\s/]+|(?!\d+\/)[^\s"':@]+)(?=@)/g,
  /(\b(?:Bearer|Basic) )[\w.~+/=-]{8,}/g,
  new RegExp(`((?:${SECRET_NAME}|[?&](?:sig|code|auth|pass|jwt|appid))=)(?:"[^"]*"|'[^']*'|[^\\s&;"')]+)`, "gi"),
  // A field of JSON or of a Python dict. A bare "key" is left alone there, as it usually names an item.
  new RegExp(`([a-z_-]key["']: ?["']|(?!key)${SECRET_NAME}["']: ?["'])[^"']+`, "gi"),
  /(\b(?:api[_-]?key|password): )[^\s"',;]+/gi,
  // Keys of model providers, and JSON Web Tokens, wherever they stand.
  /((?<![\w-]))(?:(?:sk-|AIza|lsv2_)[\w-]{16,}|eyJ[\w-]+\.[\w-]+\.[\w-]+)/g,
];

/** The text without the credentials that can be told by their shape or by the name before them. */
export function maskSecrets(text: string): string {
  return PATTERNS.reduce((masked, pattern) => masked.replace(pattern, `$1${MASK}`), text);
}
