import { digest } from "../commands/idempotency.ts";
import { eventsOf } from "../delivery/codec.ts";
import type { Draft } from "../state/draft.ts";
import { documentNames, type RunRequest, type ThreadRecord } from "../state/record.ts";
import { WEBHOOK_EVENTS, type WebhookEvent } from "./receivers.ts";

/**
 * Adds a call for each ending and pause among the draft's events, so that both are stored or neither is. `before` is
 * the record that the draft began with.
 */
export async function recordCalls(draft: Draft, before: ThreadRecord): Promise<void> {
  const { thread, now, stored } = draft;
  const { graph, owner, metadata } = draft.live ?? before;
  const entries = draft.events
    .filter((event) => WEBHOOK_EVENTS.some((type) => event.startsWith(`${type} `)))
    .map((event) => ({ seq: 0, at: now, event }));
  for (const { type, run_id, occurred_at, payload } of eventsOf(thread, entries)) {
    const { reason, code } = payload as { reason?: string; code?: string };
    // What `set_state` logs as a run begins and ends in one commit, and nobody has waited for it.
    const run = [before.active, ...before.queue].find((each) => each?.id === run_id);
    if (!run || reason === "merged") continue;
    const receivers = draft.settings.webhooks.filter(
      ({ key, events }) => key === run.webhook || events.includes(type as WebhookEvent),
    );
    if (receivers.length === 0) continue;
    const principal = (await askerOf(draft, run.id)) ?? owner;
    const data = { thread_id: thread, run_id, graph, principal, metadata, reason, code };
    for (const { key } of receivers) {
      // A run that ends again, after a failover has lost its first ending, gets the same id. It may pause many times.
      const id = `msg_${digest([key, run_id, type, type === "run.paused" && stored.revision])}`;
      draft.write(documentNames.webhook(id), { type, timestamp: occurred_at, data });
      draft.calls = [...draft.calls, { id, to: key, at: now, tries: 0 }];
    }
  }
}

/** Erasing a thread removes every document but those that the same commit writes. */
export async function keepCalls(draft: Draft): Promise<void> {
  const names = draft.calls.map(({ id }) => documentNames.webhook(id)).filter((name) => !draft.documents.has(name));
  const bodies = await draft.texts(names);
  names.forEach((name, index) => draft.documents.set(name, bodies[index]!));
}

async function askerOf(draft: Draft, run: string): Promise<string | undefined> {
  const [text] = await draft.texts([documentNames.request(run)]);
  return text ? ((JSON.parse(text) as RunRequest).user?.identity as string | undefined) : undefined;
}
