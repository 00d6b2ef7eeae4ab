import { spawn } from "node:child_process";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { SHARE } from "../../../src/engines/pipe.ts";
import { Line } from "../../../src/engines/pool/line.ts";

export const LONG = "x".repeat(4 * SHARE);
export const visitsOf = (pairs) => pairs.map(([visit]) => visit);
export const textsOf = (pairs, visit) => pairs.filter((pair) => pair[0] === visit).map(([, text]) => text);

/**
 * Starts a program that hears `{ visit, echo }`, where `echo` lists pairs of a visit and a text. It sends each pair back as
 * `{ visit, text }`, all without a pause.
 */
export function otherEnd(file, args) {
  const child = spawn(file, args, { stdio: ["ignore", "inherit", "inherit", "pipe", "pipe"] });
  onTestFinished(() => void child.kill());
  const heard = [];
  const line = new Line(child.stdio[3], { hear: (frame) => heard.push([frame.visit, frame.text]) });
  async function take(count) {
    await expect.poll(() => heard.length, { interval: 2 }).toBe(count);
    return heard.splice(0);
  }
  return { line, heard, take, echo: (pairs) => (line.send({ visit: 9, echo: pairs }), take(pairs.length)) };
}

/** The tests of one language's end of the pipe. */
export function sharing(file, args) {
  const start = () => otherEnd(file, args);

  test("a visit overtakes another's long frame", async () => {
    const { line, take } = start();
    line.send({ visit: 1, echo: [[1, "late"]], long: LONG });
    line.send({ visit: 2, echo: [[2, "hello"]] });
    expect(visitsOf(await take(2))).toEqual([2, 1]);
  });

  test("each visit's frames arrive whole and in order, wherever they are cut", async () => {
    const { echo } = start();
    const length = fc.oneof(fc.nat(5), fc.integer({ min: SHARE - 40, max: SHARE }), fc.nat(3 * SHARE));
    const text = fc
      .tuple(fc.nat(1), fc.constantFrom("x", "🙂", "é\n", "1+", "{"), length)
      .map(([shift, unit, chars]) => "a".repeat(shift) + unit.repeat(chars / unit.length));
    const pairs = fc.array(fc.tuple(fc.integer({ min: 1, max: 3 }), text), { minLength: 1, maxLength: 6 });
    const arrive = async (sent) => {
      const heard = await echo(sent);
      return [1, 2, 3].every((visit) => JSON.stringify(textsOf(heard, visit)) === JSON.stringify(textsOf(sent, visit)));
    };
    await fc.assert(fc.asyncProperty(pairs, arrive), { seed: 1, numRuns: 40, endOnFailure: true });
  });
}
