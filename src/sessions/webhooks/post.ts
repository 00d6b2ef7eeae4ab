import { createHmac } from "node:crypto";
import type { Receiver } from "./receivers.ts";

export const TIMEOUT_MS = 10_000;

/** One try at a call, signed as Standard Webhooks specifies. Resolves with why it failed, or with nothing. */
export async function post(
  { url, secret }: Receiver,
  id: string,
  body: string,
  abort: AbortController,
): Promise<string | undefined> {
  const timestamp = String(Math.floor(Date.now() / 1000));
  const headers = {
    "content-type": "application/json",
    "user-agent": "Threadwire",
    "webhook-id": id,
    "webhook-timestamp": timestamp,
    "webhook-signature": `v1,${createHmac("sha256", secret).update(`${id}.${timestamp}.${body}`).digest("base64")}`,
  };
  const timer = setTimeout(() => abort.abort(new Error(`no answer in ${TIMEOUT_MS / 1000} s`)), TIMEOUT_MS);
  try {
    const response = await fetch(url, { method: "POST", headers, body, redirect: "manual", signal: abort.signal });
    await response.body?.cancel().catch(() => {});
    return response.ok ? undefined : `status ${response.status}`;
  } catch (error) {
    const { message, code } = ((error as Error).cause ?? error) as NodeJS.ErrnoException;
    return code ?? message;
  } finally {
    clearTimeout(timer);
  }
}
