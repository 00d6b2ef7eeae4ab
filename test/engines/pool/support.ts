import { readFileSync } from "node:fs";
import { expect } from "vitest";
import { connect } from "../../support/client.ts";

export const ONE_ENGINE = ["--data", ":memory:", "--engines", "1"];

/** A process that has ended, and that nobody has waited for yet, counts as gone. */
export function isAlive(pid) {
  try {
    process.kill(pid, 0);
    return process.platform !== "linux" || !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, "utf8"));
  } catch {
    return false;
  }
}

export function gone(...pids) {
  return expect.poll(() => pids.filter(isAlive)).toEqual([]);
}

/** Runs a harmless turn, and gives the process that ran it. */
export async function processOf(thread, text = "hello") {
  expect((await thread.turn(text)).type).toBe("run.completed");
  return Number(thread.view.messages.at(-1).text.split(" ").at(-1));
}

export async function newThread({ url }) {
  return (await connect(url)).create("bad");
}

export function recoveries(thread) {
  return thread.events.filter(({ type }) => type === "run.recovered").length;
}

/** How the threads' runs end, on the sockets that started them: "completed", "cancelled", or a failure's code. */
export function endingsOf(threads) {
  const endingOf = async (thread) => {
    const { type, payload } = await thread.ended(thread.run);
    return payload.code ?? type.slice("run.".length);
  };
  return Promise.all(threads.map(endingOf));
}

export async function metric({ url }, name) {
  const lines = (await (await fetch(`${url}/metrics`)).text()).split("\n");
  return Number(lines.find((line) => line.startsWith(name))?.split(" ")[1]);
}
