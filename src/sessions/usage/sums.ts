import type { ModelCall } from "../../graphs/port.ts";
import type { ModelUsage, Usage } from "../../protocol/usage.ts";

export type ByModel = Record<string, ModelUsage>;

/** A run's usage after one more call. */
export function withCall(usage: Usage | undefined, call: ModelCall): Usage {
  const { input_tokens, output_tokens, total_tokens } = sum(usage, call);
  const estimated = usage?.estimated ?? call.estimated;
  return {
    input_tokens,
    output_tokens,
    total_tokens,
    models: byModel(usage?.models, call),
    ...(estimated && { estimated }),
  };
}

export function byModel(models: ByModel | undefined, call: ModelCall): ByModel {
  return { ...models, [call.model]: sum(models?.[call.model], call) };
}

function sum(a: ModelUsage | undefined, b: ModelUsage): ModelUsage {
  const both = (field: keyof ModelUsage) => (a?.[field] ?? 0) + (b[field] ?? 0);
  const [cached_tokens, reasoning_tokens] = [both("cached_tokens"), both("reasoning_tokens")];
  return {
    input_tokens: both("input_tokens"),
    output_tokens: both("output_tokens"),
    total_tokens: both("total_tokens"),
    ...(cached_tokens > 0 && { cached_tokens }),
    ...(reasoning_tokens > 0 && { reasoning_tokens }),
  };
}
