import { expect, test } from "vitest";
import { Suspects } from "../../../src/engines/pool/suspects.ts";

test.for([1, 2, 7, 500])("among %i runs, halving convicts the one that ends each process, and no other", (count) => {
  const all = Array.from({ length: count }, (_, index) => `run ${index}`);
  for (const culprit of new Set([all[0], all[count >> 1], all.at(-1)])) {
    const suspects = new Suspects();
    let [runs, losses, guilty] = [all, 0, new Set()];
    for (; guilty.size === 0; losses++) {
      guilty = suspects.judge({ runs, tried: suspects.groupOf(culprit) });
      runs = runs.filter((run) => suspects.groupOf(run) === suspects.groupOf(culprit));
    }
    expect([...guilty]).toEqual([culprit]);
    expect(losses).toBeLessThanOrEqual(Math.max(3, Math.ceil(Math.log2(count)) + 2));
  }
});

test("where the engine names a run, only that run is a suspect", () => {
  const suspects = new Suspects();
  expect(suspects.judge({ runs: ["a", "b"], blamed: "a" }).size).toBe(0);
  expect([suspects.groupOf("a"), suspects.groupOf("b")]).toEqual([expect.anything(), undefined]);
});

test("runs that a process had before it took a group over are not that group's suspects", () => {
  const suspects = new Suspects();
  suspects.judge({ runs: ["late", "early"] });
  suspects.judge({ runs: ["early", "late"], tried: suspects.groupOf("late") });
  expect([suspects.groupOf("late"), suspects.groupOf("early")]).toEqual([expect.anything(), undefined]);
});

test("a run that reaches a pause starts with a clean record", () => {
  const suspects = new Suspects();
  for (let pause = 0; pause < 5; pause++) {
    for (let loss = 0; loss < 2; loss++) expect(suspects.judge({ runs: ["a"] }).size).toBe(0);
    suspects.clear("a");
  }
});
