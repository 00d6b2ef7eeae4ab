import { ProtocolError, type ErrorBody } from "../../protocol/errors.ts";
import type { Multiplexer } from "../connection/multiplexer.ts";
import { baseOf } from "../options.ts";

export interface UploadOptions {
  /** The default is a `File`'s own. */
  name?: string;
  /** Hears how much has been sent, from 0 to 1. */
  onProgress?: (fraction: number) => void;
  signal?: AbortSignal;
}

export interface Attachment {
  attachment_id: string;
  media_type: string;
  bytes: number;
  name?: string;
}

/** A request to a thread's attachments, with the client's token. It rejects with the gateway's refusal. */
export async function attachmentRequest(
  { connection, options }: Multiplexer,
  thread: string,
  rest: string,
  { onProgress, ...init }: UploadOptions & { body?: Blob },
): Promise<Response> {
  const token = await connection.token();
  const { body } = init;
  const url = `${baseOf(options.url)}/v1/threads/${encodeURIComponent(thread)}/attachments${rest}`;
  const headers = {
    ...(token && { authorization: `Bearer ${token}` }),
    ...(body && { "content-type": body.type || "application/octet-stream" }),
  };
  // A browser reports the progress of a request only through XMLHttpRequest.
  const response = await (onProgress && !options.fetch && "XMLHttpRequest" in globalThis
    ? postWithProgress(url, headers, { ...init, onProgress })
    : (options.fetch ?? fetch)(url, { ...init, headers, method: body ? "POST" : "GET" }));
  if (response.ok) return response;
  const { error } = (await response.json().catch(() => ({}))) as { error?: ErrorBody };
  const code = error?.code ?? (response.status === 413 ? "limit" : "unavailable");
  throw new ProtocolError(code, error?.message ?? `The server answered ${response.status}.`, error?.details);
}

function postWithProgress(
  url: string,
  headers: Record<string, string>,
  { body, signal, onProgress }: UploadOptions & { body?: Blob },
): Promise<Response> {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const request = new XMLHttpRequest();
    request.open("POST", url);
    for (const header of Object.entries(headers)) request.setRequestHeader(...header);
    request.upload.onprogress = ({ loaded, total }) => onProgress!(loaded / total);
    request.onloadend = () =>
      request.status
        ? resolve(new Response(request.responseText, request))
        : reject((signal?.reason as Error | undefined) ?? new TypeError("The upload was cut off."));
    signal?.addEventListener("abort", () => request.abort());
    request.send(body);
  });
}
