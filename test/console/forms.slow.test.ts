import { readFileSync } from "node:fs";
import { Ajv2020 } from "ajv/dist/2020.js";
import { build } from "esbuild";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import * as z from "zod";
import { formOf } from "../../console/src/forms/fields.ts";
import { browserPages, hasChromium } from "../support/browser.ts";

const fixture = (name) => new URL(`fixtures/${name}`, import.meta.url).pathname;
const pydantic = JSON.parse(readFileSync(fixture("pydantic-schemas.json"), "utf8"));

const LEAVES = [
  z.string(),
  z.string().min(2),
  z.string().default("Oban"),
  z.iso.date(),
  z.number(),
  z.int().min(1).default(2),
  z.boolean(),
  z.boolean().default(true),
  z.enum(["economy", "business"]),
  z.literal("only"),
  z.union([z.literal("approve"), z.literal("reject")]),
  z.union([z.literal(1), z.literal("1"), z.literal("Left out")]),
  z.union([z.string(), z.number()]),
  z.union([z.literal("auto"), z.int(), z.boolean()]),
];

const { type: zodTypes } = fc.letrec((tie) => {
  const member = fc.tuple(tie("type"), fc.boolean()).map(([type, optional]) => (optional ? type.optional() : type));
  const names = fc.constantFrom("a", "b.c", "constructor", "名前");
  const shape = fc
    .uniqueArray(fc.tuple(names, member), { minLength: 1, maxLength: 3, selector: ([name]) => name })
    .map(Object.fromEntries);
  const tagged = (kind, members) => z.object({ kind: z.literal(kind), ...members });
  return {
    type: fc.oneof(
      { maxDepth: 3, depthSize: "large" },
      fc.constantFrom(...LEAVES),
      shape.map((members) => z.object(members)),
      tie("type").map((type) => type.nullable()),
      tie("type").map((type) => z.array(type).max(3)),
      fc.tuple(tie("type"), tie("type")).map((types) => z.tuple(types)),
      fc.tuple(shape, shape).map(([a, b]) => z.discriminatedUnion("kind", [tagged("x", a), tagged("y", b)])),
    ),
  };
});

const zodSchemas = fc
  .tuple(zodTypes, fc.constantFrom("input", "output"), fc.constantFrom("inline", "ref"))
  .map(([type, io, reused]) => JSON.parse(JSON.stringify(z.toJSONSchema(type, { io, reused }))));

const moves = fc.array(fc.tuple(fc.nat(999), fc.nat(999)), { minLength: 1, maxLength: 12 });

const isLabelOf = (label, value) =>
  label === value ||
  label === JSON.stringify(value) ||
  (typeof value === "boolean" && label === (value ? "Yes" : "No"));

/** Whether a value holds all that a field showed, and nothing else. */
function agrees(shown, sent) {
  if (shown.leftOut) return sent === undefined;
  if ("is" in shown) return shown.is === sent;
  if (shown.items)
    return sent?.length === shown.items.length && shown.items.every((item, at) => agrees(item, sent[at]));
  if (!shown.members) return isLabelOf(shown.menu, sent);
  if (typeof sent !== "object" || sent === null) return false;
  const members = new Map(Array.isArray(sent) ? sent.map((item, at) => [String(at + 1), item]) : Object.entries(sent));
  if (!shown.members.every(([name, member]) => agrees(member, members.get(name)))) return false;
  for (const [name] of shown.members) members.delete(name);
  // A union's menu shows the member that tells its objects apart.
  return members.size === 0 || (members.size === 1 && isLabelOf(shown.menu, [...members.values()][0]));
}

/** The value with one of its parts replaced, as a model's arguments or a hand-written JSON might have it. */
function spoiled(value, [step, ...steps], junk) {
  if (step === undefined || typeof value !== "object" || value === null) return junk;
  const names = Array.isArray(value) ? [...value.keys(), value.length] : [...Object.keys(value), "unlisted"];
  const name = names[step % names.length];
  return Object.assign(structuredClone(value), { [name]: spoiled(value[name], steps, junk) });
}

test("a schema that would have to be guessed at has no form", () => {
  const Tree = z.object({
    get children() {
      return z.array(Tree);
    },
  });
  const types = [
    Tree,
    z.object({ a: z.any() }),
    z.record(z.string(), z.int()),
    z.union([z.array(z.int()), z.array(z.string())]),
  ];
  const schemas = [...pydantic.undrawn, ...types.map((type) => z.toJSONSchema(type)), true, {}, { $ref: "#/nowhere" }];
  expect(schemas.filter((schema) => formOf(schema))).toEqual([]);
});

describe.skipIf(!hasChromium)("in a browser", () => {
  const open = browserPages();

  test("a form sends what it shows, for the schemas of zod and of Pydantic", { timeout: 120_000 }, async () => {
    const { outputFiles } = await build({
      entryPoints: [fixture("form-page.tsx")],
      bundle: true,
      jsx: "automatic",
      minify: true,
      write: false,
    });
    const page = await open();
    await page.addScriptTag({ content: outputFiles[0].text });
    // As JSON, since Playwright does not carry a member that is named "constructor".
    const play = async (...given) =>
      JSON.parse(
        await page.evaluate((text) => JSON.stringify(window.play(...JSON.parse(text))), JSON.stringify(given)),
      );
    const ajv = new Ajv2020({ strict: false, validateFormats: false, ownProperties: true, validateSchema: false });
    const counts = { sent: 0, refused: 0, json: 0 };

    const check = (schema, { shown, sent, problems }) => {
      if (!shown) {
        expect(sent).toEqual([]);
        expect(problems.join(" ")).toMatch(/^(This|Enter|Write|Add|Keep|Each) /);
        counts.refused++;
        return;
      }
      expect(sent).toHaveLength(1);
      expect(agrees(shown, sent[0]), JSON.stringify({ shown, sent })).toBe(true);
      expect(ajv.validate(schema, sent[0]), JSON.stringify([sent, ajv.errors])).toBe(true);
      counts.sent++;
    };
    const junk = fc.constantFrom(null, "a\r\nb", "5", 1.5, true, [], {}, [[]]);
    const holds = async (schema, someMoves, steps, someJunk) => {
      const filled = await play(schema, "", someMoves);
      expect(filled.drawn).toBe(true);
      check(schema, filled);
      if (!filled.shown) return;
      // A value that is opened in the form and sent untouched stays as it is, or the form gives way to JSON.
      const [value] = filled.sent;
      expect((await play(schema, JSON.stringify(value), [])).sent).toEqual([value]);
      const odd = spoiled(value, steps, someJunk);
      const opened = await play(schema, JSON.stringify(odd), []);
      if (opened.drawn) check(schema, opened);
      else counts.json++;
      if (opened.shown) expect(opened.sent).toEqual([odd]);
    };
    const steps = fc.array(fc.nat(9), { minLength: 1, maxLength: 3 });
    for (const schemas of [zodSchemas, fc.constantFrom(...pydantic.drawn)])
      await fc.assert(fc.asyncProperty(schemas, moves, steps, junk, holds), {
        seed: 28,
        numRuns: 120,
        endOnFailure: true,
      });

    expect(page.errors).toEqual([]);
    expect(counts.sent).toBeGreaterThan(200);
    expect(Math.min(counts.refused, counts.json)).toBeGreaterThan(10);
  });
});
