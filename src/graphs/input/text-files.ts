import { createRequire } from "node:module";

// The two libraries are loaded with the first file, as they would add a tenth of a second to every start.
const require = createRequire(import.meta.url);

/**
 * The encodings that editors and spreadsheets save in. Windows-1252 is the only one with a byte for each character,
 * because a table of figures has too few words to tell such encodings apart, and "£5" would become "Ł5".
 */
const ENCODINGS = "utf-8 utf-8-sig utf-16 windows-1252 cp932 gb18030 cp949 big5hkscs".split(" ");

/** The text of a file, or `undefined` if the file is not text. */
export function textOfFile(bytes: Buffer): string | undefined {
  const { chardet } = require("jschardet") as typeof import("jschardet");
  const iconv = require("iconv-lite") as typeof import("iconv-lite");
  const { encoding } = chardet.detect(bytes, { includeEncodings: ENCODINGS, maxBytes: bytes.length + 1 });
  // The detector has a name of its own for UTF-8 that begins with a byte order mark, which the decoder drops by itself.
  const text = iconv.decode(bytes, encoding?.replace(/-sig$/i, "") ?? "utf-8");
  // The library takes a coloured log for a binary file, and a table that starts with "BMI" for a bitmap.
  return encoding === null && (text.includes("\0") || text.includes("\ufffd")) ? undefined : text;
}
