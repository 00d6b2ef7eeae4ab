import { setTimeout as sleep } from "node:timers/promises";
import { Link } from "./link.ts";

const POLL_MS = 250;

/** Once the faults are over, lets every thread come to rest, and adds to each record what the server then holds. */
export async function audit(url, users, patienceMs) {
  const deadline = performance.now() + patienceMs;
  const until = async (holds) => {
    while (!(await holds()) && performance.now() < deadline) await sleep(POLL_MS);
  };
  const link = new Link(url);
  try {
    await Promise.all(users.map((user) => auditThread(url, link, user, until)));
    const listed = [...(await list(link, false)), ...(await list(link, true))];
    for (const { record } of users) record.listed = listed.filter((id) => id === record.thread_id).length;
  } finally {
    link.close();
  }
}

async function auditThread(url, link, user, until) {
  const { record } = user;
  const { thread_id } = record;
  await until(async () => {
    const response = await fetch(`${url}/v1/threads/${thread_id}`);
    const body = await response.text();
    if (!response.ok) return response.status === 404;
    const view = (record.view = JSON.parse(body));
    if (view.status === "paused") await user.answer(view);
    return view.status === "idle" && view.queue.length === 0;
  });
  if (!record.view) return;
  const replay = link.open(thread_id);
  await until(() => [...user.cursors, replay.view?.seq].every((seq) => seq >= record.view.seq));
  record.log = replay.frames;
  record.history = (await link.send({ type: "history", thread_id, limit: 1000 })).result?.messages;
}

async function list(link, archived, cursor) {
  const { result } = await link.send({ type: "list", archived, cursor });
  return [
    ...result.threads.map((each) => each.thread_id),
    ...(result.cursor ? await list(link, archived, result.cursor) : []),
  ];
}
