import type { Command } from "../../protocol/commands.ts";
import { ProtocolError, type ErrorBody } from "../../protocol/errors.ts";
import { backoff } from "../connection/backoff.ts";
import type { Multiplexer } from "../connection/multiplexer.ts";
import type { Attaching } from "../connection/pending.ts";
import { baseOf } from "../options.ts";
import { withBlocks } from "./input.ts";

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

/** How often a message's file is sent before the message fails. A proxy may cut off every try at a large file. */
const TRIES = 3;

export async function upload(
  multiplexer: Multiplexer,
  thread: string,
  file: Blob,
  { name = (file as File).name, ...options }: UploadOptions,
): Promise<Attachment> {
  const query = name ? `?${new URLSearchParams({ name })}` : "";
  const response = await attachmentRequest(multiplexer, thread, query, { ...options, body: file });
  options.onProgress?.(1);
  return (await response.json()) as Attachment;
}

/** Uploads a message's files, one after another. Like a command, it waits for as long as the gateway is away. */
export function attaching(multiplexer: Multiplexer, thread: string, files: Blob[]): Attaching {
  const persist = async (file: Blob, options: UploadOptions) => {
    for (let failures = 0; ; failures++) {
      // The answer to this ping shows that the gateway is there, and that a `create` ahead of the message is done.
      await multiplexer.read(thread, { type: "ping" } as Command);
      try {
        return await upload(multiplexer, thread, file, options);
      } catch (cause) {
        const error =
          cause instanceof ProtocolError ? cause : new ProtocolError("unavailable", "The upload was cut off.");
        const passing = error.code === "unavailable" || error.code === "rate_limited";
        if (!passing || failures + 1 === TRIES || options.signal?.aborted) throw error;
        await new Promise((resume) => setTimeout(resume, backoff(failures)));
      }
    }
  };
  return {
    files,
    async upload(command, signal, onProgress) {
      const blocks = [];
      for (const [index, file] of files.entries()) {
        const stored = await persist(file, { signal, onProgress: (progress) => onProgress(index, progress) });
        blocks.push({ type: "attachment", ...stored });
      }
      const { text, input, ...rest } = command as typeof command & Parameters<typeof withBlocks>[0];
      return { ...rest, input: withBlocks({ text, input }, blocks) } as typeof command;
    },
  };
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
