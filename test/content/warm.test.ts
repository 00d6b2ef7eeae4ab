import { expect, test } from "vitest";
import { Warm } from "../../src/content/warm.ts";

test("what is kept is given once, and only to a turn that starts where the run ended", () => {
  const warm = new Warm(100);
  warm.keep("a", "end", "kept", 1);
  warm.keep("b", "end", "kept", 1);

  expect([warm.take("a", "end"), warm.take("a", "end")]).toEqual(["kept", undefined]);
  expect([warm.take("b", "elsewhere"), warm.take("b", "end")]).toEqual([undefined, undefined]);
});

test("the threads that were used longest ago make room, but not for one that is too large", () => {
  const warm = new Warm(100);
  const threads = ["a", "b", "c", "d", "e", "f"];
  for (const thread of threads) warm.keep(thread, "end", thread, 25);
  warm.keep("large", "end", "large", 26);

  expect([...threads, "large"].flatMap((thread) => warm.take(thread, "end") ?? [])).toEqual(["c", "d", "e", "f"]);
});
