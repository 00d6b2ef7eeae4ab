import { isDeepStrictEqual } from "node:util";
import type { Fields } from "../../protocol/view.ts";
import { isText, isTool, type TextPart, type ToolPart, type UiPart, type UiParts } from "./parts.ts";

export type Chunk = Fields & { type: string };

/**
 * The chunks that turn the parts that a client holds into the parts that it should hold. No chunk can take a part back
 * or shorten its text, so the client is told which parts to hide. A text that was replaced is sent as a new part, and
 * this gives that part its id in `after`.
 */
export function chunksBetween(before: UiParts, after: UiParts): Chunk[] {
  const gone = [...before].filter(([key]) => !after.has(key));
  const changes = [...after].flatMap(([key, part]) => {
    let held = before.get(key);
    if (held && isText(held) && isText(part)) {
      const id = idOf(key, held);
      const replaced = held.state === "done" ? part.text !== held.text : !part.text.startsWith(held.text);
      part.providerMetadata.threadwire.id = replaced ? nextRevision(id) : id;
      if (replaced) {
        gone.push([key, held]);
        held = undefined;
      }
    }
    return isDeepStrictEqual(held, part) ? [] : change(idOf(key, part), held, part);
  });
  if (gone.length === 0) return changes;
  const closings = gone.flatMap(([key, part]) => closing(idOf(key, part), part));
  return [
    ...closings,
    { type: "data-discarded", data: { ids: gone.map(([key, part]) => idOf(key, part)) } },
    ...changes,
  ];
}

/** The id by which the client knows the part that `UiParts` has under this key. */
export function idOf(key: string, part: UiPart): string {
  return isText(part) ? part.providerMetadata.threadwire.id : key;
}

/** The key in `UiParts` of the part that the client knows by this id. */
export function keyOf(id: string): string {
  return id.split("~")[0]!;
}

function nextRevision(id: string): string {
  const [key, revision = 0] = id.split("~");
  return `${key}~${Number(revision) + 1}`;
}

function change(id: string, held: UiPart | undefined, part: UiPart): Chunk[] {
  const before = held?.type === part.type ? held : undefined;
  if (isTool(part)) return toolChunks(before as ToolPart | undefined, part);
  if (isText(part)) return textChunks(id, before as TextPart | undefined, part);
  // Only a data part takes the place of one with its id. A source or a file would be added a second time.
  return before && !("data" in part) ? [] : [{ ...part }];
}

function closing(id: string, part: UiPart): Chunk[] {
  if (isText(part)) return textChunks(id, part, { ...part, state: "done" });
  // An error takes the place of a result that the client has, so that even a page which hides nothing drops the result.
  if (!isTool(part)) return [];
  return [{ type: "tool-output-error", toolCallId: id, errorText: "The call was discarded." }];
}

function textChunks(
  id: string,
  before: TextPart | undefined,
  { type, text, state, providerMetadata }: TextPart,
): Chunk[] {
  if (before?.state === "done") return [];
  const delta = text.slice(before?.text.length);
  return [
    ...(before ? [] : [{ type: `${type}-start`, id, providerMetadata }]),
    ...(delta ? [{ type: `${type}-delta`, id, delta }] : []),
    ...(state === "done" ? [{ type: `${type}-end`, id, providerMetadata }] : []),
  ];
}

function toolChunks(before: ToolPart | undefined, part: ToolPart): Chunk[] {
  const { toolCallId, providerExecuted, state, input } = part;
  const call = { toolCallId, toolName: part.type.slice("tool-".length), providerExecuted };
  if (state === "input-streaming") {
    const inputTextDelta = part.rawInput!.slice(before?.rawInput?.length);
    return [
      ...(before ? [] : [{ type: "tool-input-start", ...call }]),
      ...(inputTextDelta ? [{ type: "tool-input-delta", toolCallId, inputTextDelta }] : []),
    ];
  }
  const chunks: Chunk[] = [];
  if (state === "input-available" || !isDeepStrictEqual(before?.input, input))
    chunks.push({ type: "tool-input-available", ...call, input });
  if (part.approval && (state === "approval-requested" || part.approval.id !== before?.approval?.id))
    chunks.push({ type: "tool-approval-request", toolCallId, approvalId: part.approval.id });
  if (state === "output-denied") chunks.push({ type: "tool-output-denied", toolCallId });
  if (state === "output-available") chunks.push({ type: "tool-output-available", toolCallId, output: part.output });
  if (state === "output-error") chunks.push({ type: "tool-output-error", toolCallId, errorText: part.errorText });
  return chunks;
}
