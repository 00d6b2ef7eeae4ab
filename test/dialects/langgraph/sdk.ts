import { expect } from "vitest";
import { line } from "./line.ts";

export const TOKENS = { streamMode: ["messages-tuple", "values"] };

export async function all(stream) {
  const parts = [];
  for await (const part of stream) parts.push(part);
  return parts;
}

/** Reads a stream up to the given text, and leaves it open. */
export async function upTo(stream, text) {
  const parts = [];
  while (textOf(parts) !== text) parts.push((await stream.next()).value);
  return parts;
}

export const dataOf = (parts, name) => parts.filter(({ event }) => event === name).map(({ data }) => data);
export const textOf = (parts) =>
  dataOf(parts, "messages")
    .map(([message]) => (message.type === "ai" ? message.content : ""))
    .join("");
export const linesOf = async (client, thread) => (await client.threads.getState(thread)).values.messages?.map(line);
export const refusal = (status, text) => ({ status, message: expect.stringContaining(text) });
