import { AIMessage, AIMessageChunk, HumanMessage, SystemMessage, ToolMessage } from "@langchain/core/messages";
import type { BaseMessage } from "@langchain/core/messages";
import { isFields } from "../../../protocol/parse.ts";
import type { Fields } from "../../../protocol/view.ts";

// Shortcuts past LangGraph's serialiser for ordinary messages, which are nearly all of a long conversation's state.

const MAX_DEPTH = 32;
const COMMON = ["type", "id", "name", "content", "contentBlocks", "additional_kwargs", "response_metadata"];
const OF_AI = [...COMMON, "tool_calls", "invalid_tool_calls", "usage_metadata"];

/** Each class, with the fields whose stored names are known. */
const ORDINARY = [
  { Class: HumanMessage, fields: COMMON },
  { Class: SystemMessage, fields: COMMON },
  { Class: AIMessage, fields: OF_AI },
  { Class: AIMessageChunk, fields: [...OF_AI, "tool_call_chunks"] },
  { Class: ToolMessage, fields: [...COMMON, "tool_call_id", "status", "artifact", "metadata"] },
].map((kind) => ({ ...kind, opening: openingOf(kind.Class.lc_name()) }));

const PROTOTYPES = new Set<unknown>(ORDINARY.map(({ Class }) => Class.prototype));
/** LangChain's own fields, which hold half of a message's values. A value is stored from the field of its own name. */
const BOOKKEEPING = new Set(["lc_kwargs", "lc_namespace"]);
const [LIST, FIELDS, END] = [Symbol("list"), Symbol("fields"), Symbol("end")];

/**
 * A flat list of a message's keys and values, to tell later whether the message has changed. It shares the message's
 * strings, so it is cheap to make and to compare.
 */
export type Imprint = unknown[];

/** Returns nothing unless the value is an ordinary message of plain data, as a change to other data could go unseen. */
export function imprintOf(value: unknown): Imprint | undefined {
  if (!isFields(value) || !PROTOTYPES.has(Object.getPrototypeOf(value))) return undefined;
  const imprint: Imprint = [];
  return addFields(value, imprint, 0) ? imprint : undefined;
}

/** Whether a message is still as it was when the imprint was taken. It runs for every message at every step. */
export function hasImprint(message: object, imprint: Imprint): boolean {
  return matchFields(message as Fields, imprint, 0) === imprint.length;
}

/** Returns where the value's part of the imprint ends, or -1 if it differs. */
function match(value: unknown, imprint: Imprint, at: number): number {
  if (typeof value !== "object" || value === null) return imprint[at] === value ? at + 1 : -1;
  const prototype: unknown = Object.getPrototypeOf(value);
  if (prototype === Object.prototype) return matchFields(value as Fields, imprint, at);
  if (prototype !== Array.prototype || imprint[at++] !== LIST) return -1;
  for (const item of value as unknown[]) if ((at = match(item, imprint, at)) < 0) return -1;
  return imprint[at] === END ? at + 1 : -1;
}

function matchFields(fields: Fields, imprint: Imprint, at: number): number {
  if (imprint[at++] !== FIELDS) return -1;
  for (const key in fields) {
    if (imprint[at++] !== key) return -1;
    if (imprint[at] === fields[key]) at++;
    else if ((at = match(fields[key], imprint, at)) < 0) return -1;
  }
  return imprint[at] === END ? at + 1 : -1;
}

/** What the serialiser would load from this text, or nothing unless it is an ordinary message of plain data. */
export function ordinaryMessage(text: string): BaseMessage | undefined {
  const kind = ORDINARY.find(({ opening }) => text.startsWith(opening));
  if (!kind) return undefined;
  const { kwargs } = JSON.parse(text) as { kwargs: unknown };
  if (!isFields(kwargs) || !madePlain(kwargs, 0)) return undefined;
  const fields: Fields = {};
  for (const [stored, value] of Object.entries(kwargs)) {
    const name = stored === "content_blocks" ? "contentBlocks" : stored;
    if (!kind.fields.includes(name)) return undefined;
    fields[name] = value;
  }
  return new kind.Class(fields as never);
}

function openingOf(name: string): string {
  return `{"lc":1,"type":"constructor","id":["langchain_core","messages","${name}"],"kwargs":`;
}

function add(value: unknown, imprint: Imprint, depth: number): boolean {
  if (typeof value !== "object" || value === null) {
    imprint.push(value);
    return typeof value !== "function";
  }
  if (depth > MAX_DEPTH) return false;
  const prototype: unknown = Object.getPrototypeOf(value);
  if (prototype === Object.prototype) return addFields(value as Fields, imprint, depth);
  if (prototype !== Array.prototype) return false;
  imprint.push(LIST);
  for (const item of value as unknown[]) if (!add(item, imprint, depth + 1)) return false;
  imprint.push(END);
  return true;
}

function addFields(fields: Fields, imprint: Imprint, depth: number): boolean {
  imprint.push(FIELDS);
  for (const key in fields) {
    imprint.push(key);
    if (depth === 0 && BOOKKEEPING.has(key)) imprint.push(fields[key]);
    else if (!add(fields[key], imprint, depth + 1)) return false;
  }
  imprint.push(END);
  return true;
}

/** Drops the fields that were stored as undefined, as the serialiser does. False if anything else needs reviving. */
function madePlain(value: unknown, depth: number): boolean {
  if (typeof value !== "object" || value === null) return true;
  if (depth > MAX_DEPTH) return false;
  if (Array.isArray(value)) return value.every((item) => madePlain(item, depth + 1));
  for (const [key, item] of Object.entries(value)) {
    if (key === "lc" || key === "__lc_escaped__" || key === "__proto__") return false;
    if (isFields(item) && item.lc === 2 && item.type === "undefined") Reflect.deleteProperty(value, key);
    else if (!madePlain(item, depth + 1)) return false;
  }
  return true;
}
