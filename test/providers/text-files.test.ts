import iconv from "iconv-lite";
import { expect, test } from "vitest";
import { graphInput } from "../../src/graphs/input/graph-input.ts";

function blockFor(language, mimeType, bytes) {
  const file = { type: "file", mimeType, data: bytes.toString("base64"), metadata: { filename: "a" }, convert: true };
  return graphInput("r", { messages: [{ role: "user", content: [file] }] }, language).messages[0].content[0];
}

const FARES = "town;fare\r\nTromsø;£12\r\nMálaga;€8\r\n";

test.each([
  ["application/octet-stream", "utf8", "# Notes\n\nZoë’s café\n"],
  ["application/vnd.ms-excel", "utf8", FARES],
  ["application/vnd.ms-excel", "windows-1252", FARES],
  ["text/csv", "windows-1252", "item,price\nTea,£5\nCake,£3½\n"],
  ["text/plain", "windows-1252", "Café au lait, crème brûlée et déjà vu à côté."],
  ["text/plain", "windows-1252", "¿Qué? ¡Sí!"],
  ["text/csv", "windows-1252", "x;y\n1;à\n2;è\n"],
  ["text/csv", "windows-1250", "imię,miasto\nŁukasz,Łódź\nMałgorzata,Gdańsk\n"],
  ["text/csv", "windows-1250", "ime,grad\nIvan Kovačić,Poreč\nĐuro Babić,Čakovec\n"],
  [
    "text/csv",
    "windows-1254",
    "ad,şehir\nAyşe Yılmaz,İstanbul\nOğuz Çelik,Muğla\nGül Şahin,Eskişehir\nBarış Doğan,Diyarbakır\n",
  ],
  ["text/csv", "windows-1257", "vardas,miestas\nŽydrūnas,Klaipėda\nRūta,Šiauliai\n"],
  [
    "text/csv",
    "windows-1258",
    "tên,nơi\nĐă\u0323ng Thi\u0323 Hương,Hà Nô\u0323i\nTrâ\u0300n Văn Đư\u0301c,Huê\u0301\n",
  ],
  ["text/csv", "windows-1251", "id,price,name\n1,20,чай\n2,30,сыр\n"],
  ["text/csv", "windows-1253", "όνομα,πόλη\nΝίκος,Αθήνα\n"],
  ["text/csv", "windows-1255", "שם,עיר\nדוד,חיפה\n"],
  ["text/csv", "windows-1256", "الاسم,المدينة\nأحمد,القاهرة\n"],
  ["text/csv", "windows-874", "ชื่อ,เมือง\nสมชาย,กรุงเทพ\n"],
  ["text/csv", "utf16", FARES],
  ["text/csv", "cp932", "町,雨\r\n東京,1500\r\n大阪,1300\r\n"],
  ["text/csv", "gb18030", "城市,降雨量\r\n北京,600\r\n上海,1200\r\n广州,1700\r\n"],
  ["text/csv", "cp949", "도시,강수량\r\n서울,1400\r\n부산,1500\r\n"],
  ["text/csv", "big5hkscs", "城市,降雨量\r\n臺北,2400\r\n高雄,1900\r\n這是一個測試\r\n"],
  ["text/csv", "utf8", "BMI,age\n22,40\n"],
  ["text/plain", "utf8", "\x1b[31mfailed\x1b[0m\n"],
  ["video/mp2t", "utf8", "export const one = 1;\n"],
])("a text file that is sent as %s in %s reaches the model as text", (mimeType, encoding, text) => {
  expect(blockFor("js", mimeType, iconv.encode(text, encoding))).toEqual({
    type: "text",
    text: `<file name="a">\n${text}\n</file>`,
  });
});

test("Excel's CSV in UTF-8, which begins with a byte order mark, reaches the model without the mark", () => {
  expect(blockFor("js", "text/csv", Buffer.from(`\ufeff${FARES}`)).text).toBe(`<file name="a">\n${FARES}\n</file>`);
});

test("a character far into a long file is read rightly", () => {
  const bytes = Buffer.from(`${"a,1\n".repeat(100_000)}Tromsø,2\n`);
  expect(blockFor("js", "text/csv", bytes).text.slice(-30)).toContain("Tromsø");
});

test("a real workbook stays a file, in each language's own form", () => {
  const [type, bytes] = ["application/vnd.ms-excel", Buffer.from("d0cf11e0a1b11ae10000000000000000", "hex")];
  const data = bytes.toString("base64");
  expect(blockFor("js", type, bytes)).toEqual({ type: "file", mimeType: type, data, metadata: { filename: "a" } });
  expect(blockFor("python", type, bytes)).toEqual({
    type: "file",
    mime_type: type,
    base64: data,
    extras: { filename: "a" },
  });
});
