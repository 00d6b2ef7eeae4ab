import { nanoid } from "nanoid";
import { expireUploads } from "../input/uploads.ts";
import { shownMessages } from "../access/shown-input.ts";
import { begin } from "../branches/begin.ts";
import type { Draft } from "../state/draft.ts";
import { claimableAt, expiresAt, lapsesAt } from "../state/due.ts";
import { cancelQueued, dropQueued } from "../commands/queue.ts";
import { documentNames, type Active, type Queued, type RunRequest } from "../state/record.ts";
import { remove } from "../commands/thread.ts";
import type { Place } from "./capacity.ts";
import { needsVerdict, questionOf, type Verdict } from "./still-valid.ts";

/** What the sweeper knows of a thread's next run. */
export interface Claiming {
  /** The run has come to the front of the line, so it may have a place even while other runs wait for one. */
  due?: boolean;
  verdict?: Verdict | undefined;
}

/** Ends what has run out of time. It comes before every handler, so no command acts on what should be gone. */
export function expire(draft: Draft): void {
  if (!draft.live) return;
  const { record, now } = draft;
  if ((expiresAt(record, draft.settings) ?? Infinity) <= now) return void remove(draft);
  for (const entry of record.queue) if ((entry.expiresAt ?? Infinity) <= now) cancelQueued(draft, entry, "expired");
  for (const call of draft.webhookCalls) if (lapsesAt(call) <= now) draft.dropWebhookCall(call.id);
  expireUploads(draft);
}

/** Claims whatever run is ready, if this pod can take it. It comes after every handler, so a free thread starts at once. */
export async function advance(draft: Draft, place: Place, verdict?: Verdict): Promise<void> {
  if (!draft.live) return;
  const { record, now, stored, graphs, settings } = draft;
  const since = claimableAt(record, stored.leaseUntil);
  if (since === undefined || since > now) return;
  // During a deploy another pod may have the graph. If none has taken the run after one lease, this pod takes it and fails it.
  if (!graphs.find(record.graph) && now - since < settings.leaseMs) return;
  if (record.active) return claim(draft, record.active, place);

  const next = record.queue[0]!;
  if (needsVerdict(draft)) {
    if (!verdict || verdict.question !== (await questionOf(draft))) return;
    if (verdict.is === "stale") return cancelQueued(draft, next, "stale");
    if (verdict.is === "failed") {
      dropQueued(draft, next, "failed");
      return draft.emit(next.id, "run.failed", {
        code: "graph_error",
        message: "The agent could not check this message.",
      });
    }
  }
  if (place.take()) await start(draft, next);
}

function claim(draft: Draft, active: Active, place: Place): void {
  if (active.state.is === "paused" || !place.take(active.stop !== undefined)) return;
  const lapsed = active.state.is === "running" && draft.stored.leaseUntil <= draft.now;
  const occasion = lapsed ? "crash" : active.state.occasion;
  if (lapsed) active.crashes++;
  active.state = { is: "running", lease: takeLease(draft, lapsed), occasion: active.stop ? "stop" : occasion };
}

async function start(draft: Draft, entry: Queued): Promise<void> {
  const request = (await draft.read<RunRequest>(documentNames.request(entry.id)))!;
  const active = await begin(draft, entry, request, shownMessages(draft, entry.id, request));
  draft.record.queue.shift();
  active.state = { is: "running", lease: takeLease(draft, false), occasion: "start" };
}

/** Returns the token. With `ifExpired`, a renewal in the meantime makes the commit a conflict. */
function takeLease(draft: Draft, ifExpired: boolean): string {
  const token = nanoid(12);
  draft.lease = { token, ms: draft.settings.leaseMs, ifExpired };
  return token;
}
