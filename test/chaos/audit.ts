import { setTimeout as sleep } from "node:timers/promises";
import { missingCalls } from "./checker.ts";
import { Link } from "./link.ts";

const POLL_MS = 250;
/** A thread whose hint a failover may have taken gets a command after standing still for longer than a suspect waits. */
const NUDGE_MS = 70_000;

/** Once the faults are over, lets every thread come to rest, and adds to each record what the server then holds. */
export async function audit({ url, losses, receiver }, users, patienceMs) {
  const deadline = performance.now() + patienceMs;
  const until = async (holds) => {
    while (!(await holds()) && performance.now() < deadline) await sleep(POLL_MS);
  };
  const link = new Link(url);
  try {
    for (const { record } of users) record.losses = losses.filter(({ thread_id }) => thread_id === record.thread_id);
    await Promise.all(users.map((user) => auditThread(url, link, receiver, user, until)));
    const listed = [...(await list(link, false)), ...(await list(link, true))];
    for (const { record } of users) record.listed = listed.filter((id) => id === record.thread_id).length;
    const { days } = (await link.send({ type: "usage", from: "2000-01-01" })).result;
    const wentBack = losses.some(({ thread_id }) => thread_id.startsWith("usage/"));
    for (const { record } of users) {
      const rows = days.filter(({ model }) => model === record.thread_id);
      const charged = rows.reduce((sum, { cached_tokens = 0 }) => sum + cached_tokens, 0);
      record.ledger = { charged, finished: receiver.finishedIn(record.thread_id), wentBack };
    }
  } finally {
    link.close();
  }
}

async function auditThread(url, link, receiver, user, until) {
  const { record } = user;
  const { thread_id } = record;
  let moved = {};
  const nudgeIfStuck = async () => {
    if (!moved.at || moved.seq !== record.view?.seq) moved = { seq: record.view?.seq, at: performance.now() };
    if (record.losses.length === 0 || record.nudged || performance.now() - moved.at < NUDGE_MS) return;
    await user.nudge();
  };
  const rests = async () => {
    const response = await fetch(`${url}/v1/threads/${thread_id}`);
    const body = await response.text();
    if (!response.ok) return response.status === 404;
    const view = (record.view = JSON.parse(body));
    if (view.status === "paused") await user.answer(view);
    await user.endRepeats(view);
    return view.status === "idle" && view.queue.length === 0 && !view.schedules?.length;
  };
  await until(async () => {
    await nudgeIfStuck();
    if (!(await rests())) return false;
    record.calls = receiver.callsOf(thread_id);
    return missingCalls(record, record.tabs.flat()).length === 0 || (record.nudged && !record.view);
  });
  if (!record.view) return;
  const replay = link.open(thread_id);
  await until(() => replay.view?.seq >= record.view.seq && (user.gone || user.hasSeen(record.view)));
  record.log = replay.frames;
  await until(
    () => missingCalls(Object.assign(record, { calls: receiver.callsOf(thread_id) }), record.log).length === 0,
  );
  record.history = (await link.send({ type: "history", thread_id, limit: 1000 })).result?.messages;
}

async function list(link, archived, cursor) {
  const { result } = await link.send({ type: "list", archived, cursor });
  return [
    ...result.threads.map((each) => each.thread_id),
    ...(result.cursor ? await list(link, archived, result.cursor) : []),
  ];
}
