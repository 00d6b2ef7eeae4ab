import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { connect } from "./client.ts";
import { scratchFolder } from "./programs.ts";

/** Resolves once the run has shown what a "hang" says. */
export function hanging(thread, run) {
  return thread.until(({ messages }) => messages.some((each) => each.run_id === run && each.text === "so far "));
}

export function showing(thread, ...lines) {
  return thread.until(() => lines.every((line) => thread.lines.includes(line)));
}

export async function stop(thread, run_id) {
  expect(await thread.send("cancel", { run_id })).toEqual({ status: "stopping" });
  expect(await thread.ended(run_id)).toMatchObject({ type: "run.cancelled", payload: { reason: "stop" } });
}

export async function completes(thread, run) {
  expect(await thread.ended(await run)).toMatchObject({ type: "run.completed" });
}

export async function fork(thread, message, fields) {
  return (await thread.send("fork", { message_id: message.id, ...fields })).run_id;
}

export function answer(thread, approval, value) {
  return thread.send("resume", { run_id: approval.run_id, answers: { [approval.id]: value } });
}

/** The thread in a new tab, from a snapshot. */
export async function reloaded({ id, url }) {
  return (await connect(url)).follow(id);
}

/** Resolves once the client has every event that is stored. */
export async function caughtUp(thread) {
  const { seq } = (await reloaded(thread)).view;
  return thread.until((view) => view.seq >= seq);
}

/** A store's options, made to outlast a gateway. */
export function lasting(options) {
  if (options.redis || options.postgres) return options;
  const folder = scratchFolder();
  onTestFinished(folder.remove);
  return { data: join(folder.path, "threads.db") };
}
