import { expireUploads } from "../attachments/uploads.ts";
import { baseOf } from "../branches/base.ts";
import type { Draft } from "../state/draft.ts";
import { claimableAt, expiresAt } from "./due.ts";
import { cancelQueued, dropQueued } from "../commands/queue.ts";
import { documentNames, previewOf, type Active, type Queued, type RunRequest } from "../state/record.ts";
import { remove } from "../commands/thread.ts";
import { Transcript } from "../branches/transcript.ts";
import { needsVerdict, questionOf, type Verdict } from "./still-valid.ts";

/** Ends what has run out of time. It comes before every handler, so no command acts on what should be gone. */
export function expire(draft: Draft): void {
  if (!draft.live) return;
  const { record, now } = draft;
  if ((expiresAt(record, draft.settings) ?? Infinity) <= now) return void remove(draft);
  for (const entry of record.queue) if ((entry.expiresAt ?? Infinity) <= now) cancelQueued(draft, entry, "expired");
  expireUploads(draft);
}

/** Claims whatever run is ready, if this pod can take it. It comes after every handler, so a free thread starts at once. */
export async function advance(draft: Draft, verdict?: Verdict): Promise<void> {
  if (!draft.live) return;
  const { record, now, stored, graphs, settings } = draft;
  const since = claimableAt(record, stored.leaseUntil);
  if (since === undefined || since > now) return;
  // During a deploy another pod may have the graph. If none has taken the run after one lease, this pod takes it and fails it.
  if (!graphs.find(record.graph) && now - since < settings.leaseMs) return;
  if (record.active) return claim(draft, record.active);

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
  if (draft.reserve()) await start(draft, next);
}

function claim(draft: Draft, active: Active): void {
  if (active.state.is === "paused" || !draft.reserve(active.stop !== undefined)) return;
  const lapsed = active.state.is === "running" && draft.stored.leaseUntil <= draft.now;
  const occasion = lapsed ? "crash" : active.state.occasion;
  if (lapsed) active.crashes++;
  active.state = { is: "running", lease: draft.takeLease(lapsed), occasion: active.stop ? "stop" : occasion };
}

async function start(draft: Draft, entry: Queued): Promise<void> {
  const { record } = draft;
  const { id } = entry;
  const base = await baseOf(draft, entry);
  const { input } = (await draft.read<RunRequest>(documentNames.request(id)))!;
  const messages = input ? draft.graphs.userMessages(id, input) : [];
  if (base.fork) await (await Transcript.open(draft)).show(base.parent, base.previous);
  const siblings = base.fork?.siblings;
  if (siblings && messages[0])
    messages[0].alternatives = { index: siblings.length, ids: [...siblings, messages[0].id] };
  if (base.offset === 0) record.preview = previewOf(messages);
  record.queue.shift();
  record.active = {
    id,
    base,
    state: { is: "running", lease: draft.takeLease(false), occasion: "start" },
    crashes: 0,
    ranMs: 0,
    queuedAt: entry.createdAt,
    trace: entry.trace,
  };
  draft.emit(id, "run.started", { messages, alternatives: messages[0]?.alternatives, trace_id: entry.trace?.traceId });
}
