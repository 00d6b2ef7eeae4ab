import { isDeepStrictEqual } from "node:util";
import type { Fields } from "../../protocol/view.ts";
import type { UiPart, UiParts, TextPart, ToolPart } from "./parts.ts";

export type Chunk = Fields & { type: string };

/** The chunks that turn the parts that a client holds into the parts that it should hold. */
export function chunksBetween(before: UiParts, after: UiParts): Chunk[] {
  const gone = [...before].filter(([id]) => !after.has(id));
  const changes = [...after].flatMap(([id, part]) =>
    isDeepStrictEqual(before.get(id), part) ? [] : change(id, before.get(id), part),
  );
  if (gone.length === 0) return changes;
  // No chunk takes a part back, so the client is told which to hide.
  const ids = gone.map(([id]) => id);
  return [...gone.flatMap(([id, part]) => closing(id, part)), { type: "data-discarded", data: { ids } }, ...changes];
}

function change(id: string, held: UiPart | undefined, part: UiPart): Chunk[] {
  const before = held?.type === part.type ? held : undefined;
  if ("toolCallId" in part) return toolChunks(before as ToolPart | undefined, part);
  return "text" in part ? textChunks(id, before as TextPart | undefined, part) : [{ ...part }];
}

function closing(id: string, part: UiPart): Chunk[] {
  if ("text" in part) return textChunks(id, part, { ...part, state: "done" });
  if (!("toolCallId" in part) || part.state.startsWith("output-")) return [];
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
