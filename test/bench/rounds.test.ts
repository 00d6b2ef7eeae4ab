import { afterEach, expect, test, vi } from "vitest";
import { medians } from "../../bench/rounds.js";
import { Tally, Undelivered } from "../../bench/tally.js";
import { token } from "../../bench/tokens.js";

afterEach(() => void vi.useRealTimers().restoreAllMocks());

/** Each event is the list of tokens that it carries, of the three that are expected. */
async function deliver(...events) {
  vi.useFakeTimers();
  const tally = new Tally();
  const read = tally.reader(3);
  for (const event of events) read(event.map(token).join(""));
  await Promise.all([tally.complete(), vi.runAllTimersAsync()]);
}

test("tokens may come joined", () => expect(deliver([0], [1, 2])).resolves.toBeUndefined());

test.each([
  ["a gap", [[0], [2]]],
  ["a repeat", [[0], [0], [1]]],
  ["a repeat after the end", [[0, 1, 2], [2]]],
  ["a lost end", [[0, 1]]],
])("%s is found", (_, events) => expect(deliver(...events)).rejects.toThrow(Undelivered));

function measured(...rounds) {
  vi.spyOn(console, "warn").mockImplementation(() => {});
  return medians({ quick: false, inTurn: (round) => round() }, async () => {
    const ms = rounds.shift();
    if (ms === "lost") throw new Undelivered("lost");
    return { ms };
  });
}

test("a figure is the median of three rounds that delivered, without the warm-up", async () => {
  expect(await measured(900, 100, "lost", 9, 20)).toMatchObject({ ms: 20, discarded: ["lost"] });
});

test("a system that keeps losing tokens gets no figure", async () => {
  expect(await measured(1, 1, "lost", "lost", "lost")).not.toHaveProperty("ms");
});
