import { createHash } from "node:crypto";
import { AIMessage } from "@langchain/core/messages";
import { chain } from "./graphs.ts";

/** Bytes that do not compress, as a photo's do not. The same seed gives the same. */
export function photo(bytes, seed = 0) {
  return createHash("shake256", { outputLength: bytes }).update(String(seed)).digest();
}

export const digestOf = (bytes) => createHash("sha1").update(bytes).digest("hex").slice(0, 8);

/** A chat that answers with a digest of each file in the conversation, and so shows what the graph was given. */
export function looking() {
  const seen = ({ content }) =>
    (Array.isArray(content) ? content : []).flatMap(({ data, image_url }) =>
      data || image_url ? digestOf(Buffer.from(data ?? image_url.url.split(",")[1], "base64")) : [],
    );
  return chain({ look: ({ messages }) => ({ messages: [new AIMessage(`saw ${messages.flatMap(seen).join(" ")}`)] }) });
}

export const inline = (file) => ({ type: "image", mimeType: "image/png", data: file.toString("base64") });

export const reference = ({ attachment_id }) => ({ type: "attachment", attachment_id });

export const saying = (...content) => ({ input: { messages: [{ role: "user", content }] } });

/** Sends a message of these blocks, and returns its run's last event. */
export function show(thread, ...blocks) {
  return thread.turn(undefined, saying({ type: "text", text: "look" }, ...blocks));
}

export async function upload({ url, id }, body, { type = "image/png", name, headers } = {}) {
  const query = name === undefined ? "" : `?name=${encodeURIComponent(name)}`;
  const response = await fetch(`${url}/v1/threads/${id}/attachments${query}`, {
    method: "POST",
    headers: { ...(type && { "content-type": type }), ...headers },
    body,
    duplex: "half",
  });
  return { status: response.status, ...(await response.json()) };
}

export async function download({ url, id }, { attachment_id }, headers) {
  const response = await fetch(`${url}/v1/threads/${id}/attachments/${attachment_id}`, { headers });
  const body = Buffer.from(await response.arrayBuffer());
  return { status: response.status, headers: Object.fromEntries(response.headers), digest: digestOf(body) };
}
