import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { Suspect } from "../../../src/sessions/blame/suspect.ts";
import { Trials } from "../../../src/sessions/blame/trials.ts";

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

function newPort() {
  const stored = new Map();
  return {
    documents: async (names) => names.map((name) => stored.get(name) ?? null),
    put: (name, body) => stored.set(name, body),
    async stored() {},
  };
}

test("a crash counts once, and a claim that was lost before it began not at all", async () => {
  const port = newPort();
  const counts = [];
  for (const crashes of [0, 1, 1, 4, 5]) {
    const suspect = await Suspect.load(port, { id: "run", crashes });
    counts.push(suspect.crashes);
    await suspect.begin(false);
    await suspect.end();
  }

  expect(counts).toEqual([0, 1, 1, 2, 3]);
});

test("a count of format 1 goes on, and convicts nobody by itself", async () => {
  const port = newPort();
  port.put("crashes:run", "[2,2]");

  expect(await Suspect.load(port, { id: "run", crashes: 3 })).toMatchObject({ crashes: 3, guilty: false });
});

test.for([
  [true, 3],
  [false, 6],
])("where guilty is %s, settling gets %i tries", async ([guilty, tries]) => {
  const port = newPort();
  port.put("crashes:run", JSON.stringify([0, 0, { guilty }]));
  const allowed = [];
  for (let crashes = 1; crashes <= tries + 1; crashes++)
    allowed.push(await (await Suspect.load(port, { id: "run", crashes })).maySettle());

  expect(allowed).toEqual([...Array(tries).fill(true), false]);
});

/**
 * Restarts a pod, on a simulated clock, until it convicts a run. One run kills it `killsAfterMs` into each attempt. The
 * others never end, and `fresh` more have started by each crash.
 */
async function hunt({ runs, killer, killsAfterMs, fresh = 0 }) {
  const port = newPort();
  const actives = Array.from({ length: runs }, (_, id) => ({ id, crashes: 1 }));
  for (let tries = 1; tries < 20; tries++) {
    const suspects = await Promise.all(actives.map((active) => Suspect.load(port, active)));
    const convicted = actives.filter((_, index) => suspects[index].guilty).map(({ id }) => id);
    if (convicted.length > 0) return { convicted, tries };
    const trials = new Trials(10_000);
    let dead = false;
    const die = () => {
      dead = true;
      vi.clearAllTimers();
    };
    const turns = suspects.map((suspect) => trials.turnOf(suspect));
    void turns[killer].then(() => setTimeout(die, killsAfterMs));
    await vi.runAllTimersAsync();
    expect(dead).toBe(true);
    for (let count = 0; count < fresh; count++) actives.push({ id: actives.length, crashes: 0 });
    for (const active of actives) active.crashes++;
  }
  throw new Error("Nobody was convicted.");
}

test.for([
  [{ runs: 1, killer: 0, killsAfterMs: 1 }, 3],
  [{ runs: 11, killer: 0, killsAfterMs: 1 }, 3],
  [{ runs: 11, killer: 10, killsAfterMs: 1 }, 3],
  [{ runs: 11, killer: 5, killsAfterMs: 400, fresh: 3 }, 3],
  [{ runs: 3, killer: 2, killsAfterMs: 5000 }, 3],
  [{ runs: 500, killer: 333, killsAfterMs: 1 }, 4],
])("of %o, only the killer is convicted", async ([setting, tries]) => {
  expect(await hunt(setting)).toEqual({ convicted: [setting.killer], tries });
});

test("a run that takes minutes to kill is found among others that never end", async () => {
  expect((await hunt({ runs: 4, killer: 3, killsAfterMs: 120_000 })).convicted).toEqual([3]);
});

test("however many suspects there are, none waits for more than a minute", async () => {
  const port = newPort();
  const trials = new Trials(10_000);
  let begun = 0;
  for (let id = 0; id < 500; id++) {
    port.put(`crashes:${id}`, "[1,1]");
    void trials.turnOf(await Suspect.load(port, { id, crashes: 2 })).then(() => begun++);
  }

  await vi.advanceTimersByTimeAsync(5000);
  expect(begun).toBeLessThan(50);
  await vi.advanceTimersByTimeAsync(55_100);
  expect(begun).toBe(500);
});

test.for(["is cleared", "ends"])("the next suspect waits until the store knows that the last one %s", async (how) => {
  const port = newPort();
  const trials = new Trials(10_000);
  const load = (own, id) => (port.put(`crashes:${id}`, "[1,1]"), Suspect.load(own, { id, crashes: 2 }));
  // The first run's writes reach the store only a second after somebody asks for that.
  const unsent = [];
  const send = () => unsent.splice(0).forEach((write) => port.put(...write));
  const stored = () => new Promise((resolve) => setTimeout(() => resolve(send()), 1000));
  const first = await load({ ...port, put: (...write) => unsent.push(write), stored }, "first");
  const killer = await load(port, "killer");

  void trials.turnOf(first).then(() => how === "ends" && trials.leave(first));
  const afterKill = trials.turnOf(killer).then(() => Suspect.load(port, { id: "first", crashes: 3 }));
  await vi.advanceTimersByTimeAsync(10_000);

  expect((await afterKill).guilty).toBeFalsy();
});
