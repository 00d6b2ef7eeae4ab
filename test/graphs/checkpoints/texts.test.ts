import { createHash } from "node:crypto";
import { MemorySaver } from "@langchain/langgraph";
import fc from "fast-check";
import { expect, test } from "vitest";
import { visitValues } from "../../support/values.ts";

const { serde } = new MemorySaver();

/** Documents as a store keeps them, which is as UTF-8. */
function storage() {
  const stored = new Map();
  const port = {
    put: (name, text) => stored.set(name, Buffer.from(text)),
    documents: async (names) => names.map((name) => stored.get(name)?.toString() ?? null),
  };
  const size = () => [...stored.values()].reduce((sum, bytes) => sum + bytes.length, 0);
  return { open: () => visitValues(port, serde), size };
}

const lineOf = (seed) => createHash("sha512").update(String(seed)).digest("hex");
const linesOf = (count, seed = "") => Array.from({ length: count }, (_, index) => lineOf(`${seed}${index}`));

test("a long text of any characters comes back whole", async () => {
  const unit = fc.string({ unit: "binary", minLength: 1, maxLength: 40 });
  await fc.assert(
    fc.asyncProperty(unit, fc.constantFrom("😀", "語", "*", "\ud83d"), fc.nat(40_000), async (text, filler, count) => {
      const { open } = storage();
      const value = { long: text + filler.repeat(count) + text.repeat(1000) };
      expect(await open().unpack(await open().pack(value))).toEqual(value);
    }),
    { seed: 1, numRuns: 30 },
  );
});

test("a text so long that its list of chunks is cut too comes back whole", async () => {
  const { open } = storage();
  const value = "x".repeat(30_000_000);
  expect((await open().unpack(await open().pack(value))) === value).toBe(true);
});

test.each([
  ["a line at the end of a text", () => linesOf(4000).join("\n"), (text, step) => `${text}\n${lineOf(-step)}`],
  ["a line at the start of a text", () => linesOf(4000).join("\n"), (text, step) => `${lineOf(-step)}\n${text}`],
  ["a line after one repeated character", () => "x".repeat(500_000), (text, step) => `${text}\n${lineOf(-step)}`],
  [
    "one entry of a record",
    () => Object.fromEntries(linesOf(4000).entries()),
    (record, step) => ({ ...record, [step * 300]: "changed" }),
  ],
  [
    "one file of many, each a list of lines",
    () => Object.fromEntries(linesOf(600).map((name) => [name, { content: linesOf(8, name) }])),
    (files, step) => ({ ...files, [lineOf(step * 50)]: { content: ["changed"] } }),
  ],
])("changing %s stores little more than the change", async (_, first, change) => {
  const { open, size } = storage();
  const values = open();
  let value = first();
  let packed = await values.pack(value);
  const before = size();
  for (let step = 1; step <= 10; step++) packed = await values.pack((value = change(value, step)));

  expect(before).toBeGreaterThan(10_000);
  expect((size() - before) / 10 + JSON.stringify(packed).length).toBeLessThan(35_000);
  expect(await open().unpack(packed)).toEqual(value);
});
