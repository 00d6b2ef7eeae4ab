import { createHash } from "node:crypto";
import * as z from "zod/mini";
import { badField } from "../../protocol/parse.ts";

export const WEBHOOK_EVENTS = ["run.completed", "run.failed", "run.cancelled", "run.paused"] as const;

export type WebhookEvent = (typeof WEBHOOK_EVENTS)[number];

export interface Webhook {
  /** Where the calls are posted. */
  url: string;
  /** `whsec_` and a key in base64, as the Standard Webhooks specification has it. */
  secret: string;
  /** While you rotate the secret: the old one. Each call then has a signature for both. */
  previousSecret?: string;
  /** Which endings and pauses the receiver hears of. The default is all four. */
  events?: WebhookEvent[];
  /** How long the receiver has to answer. The default is 15 seconds. */
  timeoutMs?: number;
}

export interface Receiver {
  /** Names it in the store, which is never told its URL, as that may hold a token. */
  key: string;
  url: URL;
  secrets: Buffer[];
  timeoutMs: number;
  events: readonly WebhookEvent[];
}

const SECRET = /^whsec_([A-Za-z\d+/]{32,}={0,2})$/;

const secretSchema = z.string().check(z.regex(SECRET, "expected whsec_ and at least 24 bytes in base64"));

const webhookSchema = z.strictObject({
  url: z.string().check(z.refine(isCallable, "expected an http or https URL with no user or password")),
  secret: secretSchema,
  previousSecret: z.optional(secretSchema),
  timeoutMs: z._default(z.int().check(z.gte(1), z.lte(300_000)), 15_000),
  events: z._default(z.array(z.enum(WEBHOOK_EVENTS)), [...WEBHOOK_EVENTS]),
});

export const webhooksSchema = z
  .array(webhookSchema)
  .check(z.refine((all) => new Set(all.map(({ url }) => hrefOf(url))).size === all.length, "a URL is listed twice"));

export function receiversOf(webhooks: z.infer<typeof webhooksSchema>): Receiver[] {
  return webhooks.map(({ url, secret, previousSecret, events, timeoutMs }) => ({
    key: createHash("sha256").update(hrefOf(url)).digest("hex").slice(0, 10),
    url: new URL(url),
    secrets: [secret, previousSecret ?? []].flat().map((each) => Buffer.from(SECRET.exec(each)![1]!, "base64")),
    timeoutMs,
    events,
  }));
}

/** The key of the receiver that a client has named. The refusal does not say what the list holds. */
export function listedReceiver(receivers: readonly Receiver[], url: string): string {
  const receiver = receivers.find((each) => each.url.href === hrefOf(url));
  if (!receiver) throw badField("webhook", 'The field "webhook" must be a URL that the option "webhooks" lists.');
  return receiver.key;
}

function hrefOf(url: string): string {
  return URL.canParse(url) ? new URL(url).href : url;
}

function isCallable(text: string): boolean {
  const url = URL.canParse(text) && new URL(text);
  return url && /^https?:$/.test(url.protocol) && url.username + url.password === "";
}
