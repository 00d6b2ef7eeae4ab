import { expect, test } from "vitest";
import { countCrashes } from "../../../src/sessions/execution/recovery.ts";

test("a crash counts once, and a claim that was lost before it began not at all", async () => {
  const stored = new Map();
  const port = {
    documents: async (names) => names.map((name) => stored.get(name) ?? null),
    put: (name, body) => stored.set(name, body),
    async stored() {},
  };
  const counts = [];
  for (const crashes of [0, 1, 1, 4, 5]) counts.push(await countCrashes(port, { id: "run", crashes }));

  expect(counts).toEqual([0, 1, 1, 2, 3]);
});
