import { join } from "node:path";
import { expect, test } from "vitest";
import { FRAME_COST, SHARE } from "../../../src/engines/pipe.ts";
import { LONG, otherEnd, sharing, textsOf, visitsOf } from "./shares.ts";

const program = [process.execPath, [join(import.meta.dirname, "echo.mjs")]];

sharing(...program);

test("a request's error does not overtake the frames of its visit", async () => {
  const { line, heard } = otherEnd(...program);
  await expect(line.request("run", null, 1)).rejects.toThrow("The request has failed.");
  expect(heard).toHaveLength(1000);
});

test("an engine's visit waits for little of another's flood", async () => {
  const flood = Array.from({ length: 5000 }, (_, index) => [1, String(index)]);
  const heard = await otherEnd(...program).echo([...flood, [2, "hello"]]);
  expect(visitsOf(heard).indexOf(2)).toBeLessThanOrEqual((2 * SHARE) / FRAME_COST);
  expect(textsOf(heard, 1)).toEqual(textsOf(flood, 1));
});

test("a frame that is sent at once is overtaken by nothing, and overtakes nothing of its own visit", async () => {
  const { line, take } = otherEnd(...program);
  line.send({ visit: 1, echo: [[1, "first"]], long: LONG });
  line.sendAtOnce({ visit: 1, echo: [[1, "second"]] });
  line.send({ visit: 2, echo: [[2, "third"]] });
  expect((await take(3)).map(([, text]) => text)).toEqual(["first", "second", "third"]);
});

test("a closed visit's held facts are dropped, even one that is half sent, and its reply still comes", async () => {
  const { line, heard } = otherEnd(...program);
  expect((await line.request("drop", LONG, 1)) === LONG).toBe(true);
  expect(heard).toEqual([]);
});
