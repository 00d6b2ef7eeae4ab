import * as z from "zod/mini";

const tokens = { input_tokens: z.number(), output_tokens: z.number(), total_tokens: z.number() };

const modelUsageSchema = z.object({
  ...tokens,
  /** The part of `input_tokens` that the provider read from its cache. */
  cached_tokens: z.optional(z.number()),
  /** The part of `output_tokens` that the model spent on reasoning. */
  reasoning_tokens: z.optional(z.number()),
});
export type ModelUsage = z.infer<typeof modelUsageSchema>;

/** The tokens of all of a run's model calls. */
export const usageSchema = z.object({
  ...tokens,
  /** The same figures by the model's name. Runs that earlier releases stored lack it. */
  models: z.optional(z.catchall(z.object({}), modelUsageSchema)),
  /** A call was cut short before its provider reported usage, so its tokens were estimated from its text. */
  estimated: z.optional(z.literal(true)),
});
export type Usage = z.infer<typeof usageSchema>;

/** What one principal used of one model on one UTC day. */
export const usageDaySchema = z.object({ day: z.string(), model: z.string(), ...modelUsageSchema.shape });
export type UsageDay = z.infer<typeof usageDaySchema>;
