import type { ModelUsage, Usage } from "../../protocol/usage.ts";
import type { Fields } from "../../protocol/view.ts";

const NAMES: Record<keyof ModelUsage, string> = {
  input_tokens: "inputTokens",
  output_tokens: "outputTokens",
  total_tokens: "totalTokens",
  cached_tokens: "cachedInputTokens",
  reasoning_tokens: "reasoningTokens",
};

/** AG-UI's usage, with an entry for each model. To AG-UI an answer starts a new run, which counts only its own calls. */
export function usageSince(before: Usage | undefined, total: Usage): Fields[] {
  const entries = total.models
    ? Object.entries(total.models).map(([model, used]) => ({ model, ...difference(before?.models?.[model], used) }))
    : [difference(before, total)];
  return entries.filter((entry: Fields) => entry.totalTokens !== 0);
}

function difference(before: ModelUsage | undefined, after: ModelUsage): Fields {
  const keys = (Object.keys(NAMES) as (keyof ModelUsage)[]).filter((key) => after[key] !== undefined);
  return Object.fromEntries(keys.map((key) => [NAMES[key], after[key]! - (before?.[key] ?? 0)]));
}
