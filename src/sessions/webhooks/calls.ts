import { digest } from "../digest.ts";
import { eventsOf } from "../delivery/codec.ts";
import type { Draft } from "../state/draft.ts";
import { documentNames, type RunRequest, type ThreadRecord } from "../state/record.ts";
import { WEBHOOK_EVENTS, type WebhookEvent } from "./receivers.ts";

/** Adds a call for each ending and pause among the draft's events, so that both are stored or neither is. */
export async function recordWebhookCalls(draft: Draft): Promise<void> {
  if (draft.settings.webhooks.length > 0 && draft.before) await addCalls(draft, draft.before);
  if (draft.erases && draft.webhookCalls.length > 0) await keepBodies(draft);
}

async function addCalls(draft: Draft, before: ThreadRecord): Promise<void> {
  const { thread, now, stored } = draft;
  const { graph, owner, metadata } = draft.live ?? before;
  const entries = draft.events
    .filter((event) => WEBHOOK_EVENTS.some((type) => event.startsWith(`${type} `)))
    .map((event) => ({ seq: 0, at: now, event }));
  for (const { type, run_id, occurred_at, payload } of eventsOf(thread, entries)) {
    const { reason, code, usage } = payload as { reason?: string; code?: string; usage?: object };
    // A `set_state` is logged as a run that begins and ends in one commit. It is not in `before`, and sends nothing.
    const run = [before.active, ...before.queue].find((each) => each?.id === run_id);
    if (!run || reason === "merged") continue;
    const receivers = draft.settings.webhooks.filter(
      ({ key, events }) => key === run.webhook || events.includes(type as WebhookEvent),
    );
    if (receivers.length === 0) continue;
    const principal = (await askerOf(draft, run.id)) ?? owner;
    const data = { thread_id: thread, run_id, graph, principal, metadata, reason, code, usage };
    for (const { key } of receivers) {
      // An ending that is repeated after a failover keeps its id. A run can pause many times, so a pause adds the revision.
      const id = `msg_${digest([key, run_id, type, type === "run.paused" && stored.revision])}`;
      draft.write(documentNames.webhook(id), { type, timestamp: occurred_at, data });
      draft.webhookCalls = [...draft.webhookCalls, { id, to: key, at: now, tries: 0 }];
    }
  }
}

/** Erasing a thread removes every document but those that the same commit writes. */
async function keepBodies(draft: Draft): Promise<void> {
  const names = draft.webhookCalls
    .map(({ id }) => documentNames.webhook(id))
    .filter((name) => !draft.documents.has(name));
  const bodies = await draft.texts(names);
  names.forEach((name, index) => draft.documents.set(name, bodies[index]!));
}

async function askerOf(draft: Draft, run: string): Promise<string | undefined> {
  const [text] = await draft.texts([documentNames.request(run)]);
  return text ? (JSON.parse(text) as RunRequest).user?.identity : undefined;
}
