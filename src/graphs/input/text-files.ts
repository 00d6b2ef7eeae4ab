import { createRequire } from "node:module";

// The two libraries are loaded with the first file, as they would add a tenth of a second to every start.
const require = createRequire(import.meta.url);

const WESTERN = "Windows-1252";
const LATIN = ["Windows-1250", "Windows-1254", "Windows-1257", "cp1258"];
/** Code pages in which whole words are outside ASCII. Without such a word, the detector takes "è" and "à" for Russian. */
const NOT_LATIN = ["Windows-1251", "Windows-1253", "Windows-1255", "Windows-1256", "CP874"];
const OTHER_PAGES = [...LATIN, ...NOT_LATIN];
/** The encodings that editors and spreadsheets save in. */
const ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp932", "gb18030", "cp949", "big5hkscs", WESTERN, ...LATIN];
/** A table of figures has too few words to tell code pages apart, and "£5" must not become "Ł5" by a narrow lead. */
const CLEAR_LEAD = 0.01;

/** The text of a file, or `undefined` if the file is not text. */
export function textOfFile(bytes: Buffer): string | undefined {
  const { chardet } = require("jschardet") as typeof import("jschardet");
  const iconv = require("iconv-lite") as typeof import("iconv-lite");
  const includeEncodings = /[\x80-\xff]{3}/.test(bytes.toString("latin1")) ? [...ENCODINGS, ...NOT_LATIN] : ENCODINGS;
  const options = { includeEncodings, maxBytes: bytes.length + 1, ignoreThreshold: true };
  const guesses = chardet.detectAll(bytes, options);
  const western = guesses.find((guess) => guess.encoding === WESTERN)?.confidence ?? 0;
  const { encoding = null } =
    guesses.find((guess) => !OTHER_PAGES.includes(guess.encoding!) || guess.confidence > western + CLEAR_LEAD) ?? {};
  // The detector has a name of its own for UTF-8 that begins with a byte order mark, which the decoder drops by itself.
  const text = iconv.decode(bytes, encoding?.replace(/-sig$/i, "") ?? "utf-8");
  // The library takes a coloured log for a binary file, and a table that starts with "BMI" for a bitmap.
  return encoding === null && (text.includes("\0") || text.includes("\ufffd")) ? undefined : text;
}
