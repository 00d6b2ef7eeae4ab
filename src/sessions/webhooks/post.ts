import { createHmac } from "node:crypto";
import type { Receiver } from "./receivers.ts";

/** Why a try at a call failed. */
export interface Miss {
  why: string;
  /** The receiver answered 410, which says that it wants no more calls. */
  gone?: boolean;
  /** How long its `Retry-After` asks the sender to wait. */
  retryAfterMs?: number;
}

/** One try at a call, signed as Standard Webhooks specifies. Resolves with nothing if the call was delivered. */
export async function post(
  { url, secrets, timeoutMs }: Receiver,
  id: string,
  body: string,
  abort: AbortController,
): Promise<Miss | undefined> {
  const timestamp = String(Math.floor(Date.now() / 1000));
  const sign = (secret: Buffer) => createHmac("sha256", secret).update(`${id}.${timestamp}.${body}`).digest("base64");
  const headers = {
    "content-type": "application/json",
    "user-agent": "Threadwire",
    "webhook-id": id,
    "webhook-timestamp": timestamp,
    "webhook-signature": secrets.map((secret) => `v1,${sign(secret)}`).join(" "),
  };
  const timer = setTimeout(() => abort.abort(new Error(`no answer in ${timeoutMs / 1000} s`)), timeoutMs);
  try {
    const response = await fetch(url, { method: "POST", headers, body, redirect: "manual", signal: abort.signal });
    await response.body?.cancel().catch(() => {});
    if (response.ok) return undefined;
    const { status } = response;
    return { why: `status ${status}`, gone: status === 410, retryAfterMs: waitOf(response.headers.get("retry-after")) };
  } catch (error) {
    const { message, code } = ((error as Error).cause ?? error) as NodeJS.ErrnoException;
    return { why: code ?? message };
  } finally {
    clearTimeout(timer);
  }
}

/** `Retry-After` is a number of seconds or a date. */
function waitOf(header: string | null): number {
  if (header === null) return 0;
  return Math.max(0, /^\d+$/.test(header) ? Number(header) * 1000 : Date.parse(header) - Date.now()) || 0;
}
