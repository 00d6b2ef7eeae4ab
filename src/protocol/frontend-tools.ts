import * as z from "zod/mini";
import { fieldsSchema, type Message } from "./view.ts";

// A front-end tool is one that the client runs. The input offers it, and the run asks for each call's result with an approval.

/** The field of an input that holds what the front end offers. */
export const OFFER = "ag-ui";

export const offerSchema = z.object({
  tools: z.array(z.object({ name: z.string(), description: z.string(), parameters: z.optional(fieldsSchema) })),
  /** What the page wants the model to know. */
  context: z.optional(z.array(z.object({ description: z.string(), value: z.string() }))),
});
export type Offer = z.infer<typeof offerSchema>;

const requestSchema = z.object({
  type: z.literal("frontend_tool"),
  /** The call's message. */
  message_id: z.string(),
  name: z.string(),
  args: z.unknown(),
});
export type FrontendCall = z.infer<typeof requestSchema>;

/** With `follow_up: false`, the model is not asked to answer the result. */
export const resultSchema = z.object({
  content: z.string(),
  error: z.optional(z.boolean()),
  follow_up: z.optional(z.boolean()),
});
export type FrontendResult = z.infer<typeof resultSchema>;

/** The call whose result a message asks for, if it is such an approval. */
export function frontendCallOf(message: Message): FrontendCall | undefined {
  return message.kind === "approval" ? requestSchema.safeParse(message.value).data : undefined;
}
