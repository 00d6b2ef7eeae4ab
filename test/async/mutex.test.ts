import { expect, test } from "vitest";
import { KeyedMutex } from "../../src/async/mutex.ts";
import { within } from "../../src/async/timeout.ts";
import { gate, never } from "../support/graphs.ts";

test("work waits for its own key alone, goes on after a failure, and can let the next begin early", async () => {
  const [mutex, held, order] = [new KeyedMutex(), gate(), []];
  const note = (name) => async () => void order.push(name);
  const failing = mutex.take("a", () => held.opened.then(() => Promise.reject(new Error("no"))));
  void mutex.take("a", (release) => (order.push("slow"), release(), never));
  const last = mutex.take("a", note("last"));
  await mutex.take("b", note("other"));
  held.open();

  await expect(failing).rejects.toThrow("no");
  await last;
  expect(order).toEqual(["other", "slow", "last"]);
});

test("a wait that runs out, or is called off, names what it waited for", async () => {
  expect(await within(60_000, "The hook", Promise.resolve(1))).toBe(1);
  await expect(within(10, "The hook", never)).rejects.toThrow("The hook gave no answer in 0.01 s.");
  await expect(within(60_000, "The hook", never, AbortSignal.abort())).rejects.toThrow("The hook had not answered");
});
