import { en } from "zod/locales";
import * as z from "zod/mini";
import { referenceSchema } from "../../protocol/attachments.ts";
import type { RunConfig } from "../../protocol/commands.ts";
import { OFFER, offerSchema } from "../../protocol/frontend-tools.ts";
import { ProtocolError } from "../../protocol/errors.ts";
import { messageId } from "../../protocol/ids.ts";
import { badField, parseWith } from "../../protocol/parse.ts";
import type { Fields, Message } from "../../protocol/view.ts";
import type { Log, StateCommand } from "../port.ts";
import { FILE_TYPES } from "../history/blocks.ts";
import type { GraphRules } from "../rules.ts";
import type { Problem, Shape } from "../../engines/shape.ts";
import { isReservedKey, isReservedType } from "../../engines/reserved.ts";
import { addToTranscript, anyMessage, textOf, type AnyMessage } from "./any-role.ts";

const words = z.string().check(z.regex(/\S/, "it is empty"));
const content = z.union([z.string(), z.array(z.unknown())], "expected text or a list of content blocks");

/** Only these keys and types are let through. Providers read some others as tool calls, tool results or approvals. */
const mediaKeys =
  "url data mimeType mime_type source_type fileId file_id id filename metadata detail title context text image_url input_audio file source";
const block = z.discriminatedUnion(
  "type",
  [
    z.strictObject({ type: z.literal("text"), text: words }),
    referenceSchema,
    z.strictObject({
      ...Object.fromEntries(mediaKeys.split(" ").map((key) => [key, z.optional(z.unknown())])),
      convert: z.optional(z.boolean()),
      type: z.enum(FILE_TYPES),
    }),
  ],
  "expected a block of text, an image, audio, a video, a file or an attachment",
);
const blocks = z.array(block).check(z.minLength(1));
const userMessage = z.strictObject({
  role: z.literal("user"),
  // A union of the two would not say which block is wrong.
  content: content.check(({ value, issues }) => {
    const parsed = (typeof value === "string" ? words : blocks).safeParse(value, {
      error: en().localeError,
      reportInput: true,
    });
    issues.push(...((parsed.error?.issues ?? []) as z.core.$ZodRawIssue[]));
  }),
  client_id: z.optional(z.string().check(z.maxLength(256))),
});
const withOffer = z.object({ input: z.object({ [OFFER]: z.optional(offerSchema) }) });
const withMessages = z.object({
  input: z.object({ messages: z.array(userMessage).check(z.minLength(1), z.maxLength(100)) }),
});
const withAnyMessages = z.object({ input: z.object({ messages: z.array(anyMessage) }) });

/** `assumed` says that the graph could not be made at start, so the shape is a guess. */
export type KnownShape = Shape & { assumed?: true };

/** What a filter needs of its graph. */
interface Filtered {
  name: string;
  shape: KnownShape;
  /** The fields that clients see. */
  shown: () => string[];
  /** Asks the author's own schemas, which run in the graph's engine. */
  check: (what: "input" | "context", value: Fields) => Promise<Problem[]>;
}

function fieldsOf({ functional, assumed, input, state }: KnownShape): string[] | "any" {
  return functional || assumed ? "any" : [...new Set([...input, ...state])];
}

/** Decides what a client may send to a graph. */
export class InputFilter {
  readonly #graph: string;
  readonly #fields: string[] | "any";
  readonly #context: string[];
  readonly #open: boolean;
  readonly #takesOffer: boolean;
  readonly #shape: KnownShape;
  readonly #filtered: Filtered;
  readonly #log: Log;
  #warnedOfLimit = false;

  constructor(filtered: Filtered, rules: GraphRules, { local, log }: { local: boolean; log: Log }) {
    const { name: graph, shape } = (this.#filtered = filtered);
    this.#graph = graph;
    this.#context = rules.context ?? [];
    this.#open = Boolean(rules.open);
    this.#takesOffer = Boolean(rules.frontendTools);
    this.#shape = shape;
    this.#log = log;
    if (rules.open) {
      this.#fields = fieldsOf(shape);
      return;
    }
    const offered = shape.declaresInput ? shape.input : shape.input.filter((field) => field === "messages");
    if (offered.length > 0 || rules.input) {
      this.#fields = [...new Set([...offered, ...(rules.input ?? [])])];
      return;
    }
    const fix = `List the fields that clients may set in graphs.${graph}.input.`;
    if (!local) throw new Error(`The graph "${graph}" has neither messages nor an input schema. ${fix}`);
    log.warn({ graph }, `clients may set every field of this graph, which only a local gateway allows. ${fix}`);
    this.#fields = shape.functional ? "any" : shape.input;
  }

  /** The fields that clients may set. */
  get settable(): string[] | "any" {
    return this.#fields;
  }

  /** The input that a command's `text` or `input` stands for. */
  async input(command: { type?: string; text?: string | undefined; input?: Fields | undefined }): Promise<Fields> {
    const input = this.#allowed(command.text, command.input);
    if (this.#takesOffer) parseWith(withOffer, { input }, (problem, field) => badField(field, `The field ${problem}.`));
    // A fork's edit goes on top of the input that it replaces, so it may leave fields out.
    const matters = (field: string) => field !== "messages" && (field in input || command.type !== "fork");
    // Most graphs take only messages, and then the engine has nothing to add.
    if (this.#fields === "any" || this.#fields.some(matters))
      this.#refuse(
        "input",
        await this.#filtered.check("input", input),
        (field) => matters(field) && this.allows(field),
      );
    return input;
  }

  async context(context: Fields | undefined): Promise<Fields | undefined> {
    const allows = (field: string) => this.#open || this.#context.includes(field);
    const refused = Object.keys(context ?? {}).find((field) => !allows(field));
    if (refused !== undefined) throw this.#unlisted("context", refused);
    refuseReservedKeys(context, "context");
    this.#refuse(
      "context",
      context ? await this.#filtered.check("context", context) : this.#shape.contextNeeds,
      allows,
    );
    return context;
  }

  async state({ values, as_node, checkpoint_id, goto }: StateCommand, operator: boolean): Promise<Fields> {
    const open = this.#open || operator;
    const [steering] = Object.entries({ as_node, checkpoint_id, goto }).find(([, given]) => given !== undefined) ?? [];
    if (steering && !open) throw this.#notOpen(steering);
    refuseReservedKeys(goto, "goto");
    try {
      return open ? this.#opened(values) : await this.input({ type: "fork", input: values });
    } catch (error) {
      if (!(error instanceof ProtocolError)) throw error;
      // The checks are those of an input, and name its fields.
      const { message, details } = error;
      const renamed = (text: string) => text.replace(/(^|"|field )input\b/, "$1values");
      throw badField(renamed(String(details?.field)), renamed(message));
    }
  }

  config(config: RunConfig | undefined): RunConfig | undefined {
    if (!config || Object.keys(config).length === 0) return undefined;
    const { recursion_limit = 0, metadata, overwrite = [], ...others } = config;
    refuseReservedKeys(metadata, "config.metadata");
    if (this.#open) return config;
    const isClients = (field: string) =>
      field !== "messages" && this.allows(field) && this.#filtered.shown().includes(field);
    const barred = overwrite.find((field) => !isClients(field));
    if (barred !== undefined)
      throw badField(
        "config.overwrite",
        `Clients may overwrite only fields that they may both set and see, and "${barred}" is not one.`,
      );
    const [other] = Object.keys(others);
    if (other) throw this.#notOpen(`config.${other}`);
    if (recursion_limit <= this.#shape.recursionLimit) return config;
    throw badField("config.recursion_limit", this.#onlyLower());
  }

  allowedLimit(asked: number | undefined): number | undefined {
    if (asked === undefined || this.#open || asked <= this.#shape.recursionLimit) return asked;
    if (!this.#warnedOfLimit)
      this.#log.warn({ graph: this.#graph }, `a client's limit of ${asked} steps is not used. ${this.#onlyLower()}`);
    this.#warnedOfLimit = true;
    return undefined;
  }

  #onlyLower(): string {
    const fix = `Raise it with withConfig({ recursionLimit }), or set graphs.${this.#graph}.open.`;
    return `Clients may only lower this graph's "recursion_limit", which is ${this.#shape.recursionLimit}. ${fix}`;
  }

  /** The refusal of a field that only an open graph takes. */
  #notOpen(field: string): Error {
    return badField(field, `Only an open graph takes "${field}". To allow it, set graphs.${this.#graph}.open.`);
  }

  #allowed(text: string | undefined, input: Fields | undefined): Fields {
    if (text !== undefined && input !== undefined) throw badField("input", 'Send "text" or "input", not both.');
    if (text !== undefined) {
      if (text.trim() === "") throw badField("text", 'The field "text" is empty.');
      if (this.allows("messages")) return { messages: [{ role: "user", content: text }] };
      const fields = (this.#fields as string[]).join(", ");
      throw badField(
        "text",
        `The graph "${this.#graph}" takes no messages, so no "text". Send "input" with: ${fields}.`,
      );
    }
    if (input === undefined) throw badField("text", 'The field "text" or "input" is missing.');
    if (this.#open) return this.#opened(input);
    const fields = Object.keys(input);
    if (fields.length === 0) throw badField("input", 'The field "input" is empty.');
    const refused = fields.find((field) => !this.allows(field));
    if (refused !== undefined) throw this.#unlisted("input", refused);
    refuseReservedKeys(input, "input");
    if ("messages" in input)
      parseWith(withMessages, { input }, (problem, field) => badField(field, `The field ${problem}.`));
    return input;
  }

  /** LangGraph ignores the fields that a graph does not have. */
  #opened(given: Fields): Fields {
    const fields = fieldsOf(this.#shape);
    const input = Object.fromEntries(
      Object.entries(given).filter(([name]) => fields === "any" || fields.includes(name)),
    );
    refuseReservedKeys(input, "input");
    if ("messages" in input)
      parseWith(withAnyMessages, { input }, (problem, field) => badField(field, `The field ${problem}.`));
    return input;
  }

  /** A problem with a field that clients cannot set is the author's, and fails the run instead. */
  #refuse(option: "input" | "context", problems: Problem[], isClients: (field: string) => boolean): void {
    const problem = problems.find(({ path }) => isClients(path[0] ?? ""));
    if (!problem) return;
    const field = [option, ...problem.path].join(".").slice(0, 200);
    throw badField(field, `The field "${field}" is wrong: ${problem.message.replace("Invalid input: ", "")}.`);
  }

  allows(field: string): boolean {
    return this.#fields === "any" || this.#fields.includes(field) || (field === OFFER && this.#takesOffer);
  }

  #unlisted(option: "input" | "context", name: string): Error {
    const field = `${option}.${name.slice(0, 200)}`;
    const { functional, assumed, input } = this.#shape;
    if (option === "input" && !functional && !assumed && !input.includes(name)) {
      const fix = `Leave it out, add it to the graph's state, or set graphs.${this.#graph}.open, which ignores it.`;
      return badField(field, `Clients may not set "${field}", and the graph takes no such field. ${fix}`);
    }
    return badField(field, `Clients may not set "${field}". To allow it, list it in graphs.${this.#graph}.${option}.`);
  }
}

export function refuseReservedKeys(value: unknown, path: string): void {
  if (typeof value !== "object" || value === null) return;
  for (const [key, item] of Object.entries(value)) {
    if (isReservedKey(key)) throw badField(`${path}.${key}`, `The key "${key}" in "${path}" is reserved.`);
    if (key === "type" && isReservedType(item))
      throw badField(`${path}.type`, `The type "${item}" in "${path}" is reserved.`);
    if (typeof item === "object") refuseReservedKeys(item, `${path}.${key}`);
  }
}

function messagesOf(input: Fields): AnyMessage[] {
  return (input.messages ?? []) as AnyMessage[];
}

/** What an input's messages add to the transcript, and how many of those come before each of them. */
export function transcriptOf(runId: string, input: Fields): { shown: Message[]; positions: number[] } {
  // A page offers the same tools with every message, and they are no part of what its user said.
  const { [OFFER]: _, ...said } = input;
  const messages = messagesOf(input);
  const shown: Message[] = [];
  const positions = messages.map((message, index) => {
    const position = shown.length;
    if (message.role !== "user") addToTranscript(shown, runId, message);
    else {
      const { content, id, client_id = id } = message;
      const others = index === messages.length - 1 && Object.keys(said).length > 1;
      shown.push({
        id: messageId(runId, position),
        run_id: runId,
        kind: "user",
        text: textOf(content),
        ...((others || typeof content !== "string") && { input: { ...(others && said), messages: [message] } }),
        ...(client_id !== undefined && { client_id }),
      });
    }
    return position;
  });
  return { shown, positions };
}

/** The messages that a filtered input adds to the transcript. An input that shows none is shown as itself. */
export function userMessages(runId: string, input: Fields): Message[] {
  const { shown } = transcriptOf(runId, input);
  return shown.length > 0 ? shown : [{ id: messageId(runId, 0), run_id: runId, kind: "user", text: "", input }];
}

/** A run's input up to the transcript's message at `index`, with that message replaced if the edit has messages. */
export function forkedInput(input: Fields, index: number, edit: Fields | undefined): Fields {
  const place = transcriptOf("", input).positions.lastIndexOf(index);
  const earlier = messagesOf(input).slice(0, edit?.messages ? Math.max(0, place) : place + 1);
  const messages = [...earlier, ...messagesOf(edit ?? {})];
  return { ...input, ...edit, ...(messages.length > 0 && { messages }) };
}
