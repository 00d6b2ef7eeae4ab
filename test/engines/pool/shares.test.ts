import { join } from "node:path";
import { expect, test } from "vitest";
import { otherEnd, sharing } from "./shares.ts";

const program = [process.execPath, [join(import.meta.dirname, "echo.mjs")]];

sharing(...program);

test("a request's error does not overtake the frames of its visit", async () => {
  const { line, heard } = otherEnd(...program);
  await expect(line.request("run", null, 1)).rejects.toThrow("The request has failed.");
  expect(heard).toHaveLength(1000);
});
