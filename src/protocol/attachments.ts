import * as z from "zod/mini";

/** An uploaded file, as the upload's answer and a reference to it describe it. */
const attachmentSchema = z.object({
  attachment_id: z.string(),
  media_type: z.string(),
  bytes: z.number(),
  name: z.nullable(z.string()),
});
export type Attachment = z.infer<typeof attachmentSchema>;

/** The block by which a user message refers to an attachment. The gateway fills in all but the id. */
export const referenceSchema = z.strictObject({
  ...z.partial(attachmentSchema).shape,
  type: z.literal("attachment"),
  attachment_id: z.string().check(z.maxLength(256)),
});
export type Reference = z.infer<typeof referenceSchema>;
