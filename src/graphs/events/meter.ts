import type { Chunk, ModelStart } from "../../engines/facts.ts";
import type { PlainMessage } from "../../engines/messages.ts";
import { isFields } from "../../protocol/parse.ts";
import type { Failure, MeterPort } from "../port.ts";
import { readText, type Said } from "./content.ts";

/** The usual rule of thumb for English text. */
const CHARS_A_TOKEN = 4;

/**
 * Accounts for one model call, once. Providers report usage last, so a call that ends early is estimated from its text.
 * Otherwise Stop would be a way round a budget.
 */
export class MeteredCall {
  readonly #port: MeterPort;
  readonly #model: string;
  readonly #promptChars: number;
  #chars = 0;
  /** The call has been let through to its provider. */
  #sent: boolean;

  constructor(port: MeterPort, { name, promptChars }: ModelStart) {
    this.#port = port;
    this.#model = name;
    this.#promptChars = promptChars;
    this.#sent = !port.budgeted;
  }

  /** Resolves to the failure that the run must end with, if the call may not be made. */
  async permit(): Promise<Failure | undefined> {
    const refusal = await this.#port.mayCall();
    this.#sent = !refusal;
    return refusal;
  }

  token(text: string): void {
    this.#chars += text.length;
  }

  chunk(chunk: Chunk["chunk"]): void {
    this.#chars += charsOf(chunk);
    for (const { args } of chunk.tool_call_chunks ?? []) this.#chars += args?.length ?? 0;
  }

  ended(message: PlainMessage | undefined): void {
    const usage = message?.usage_metadata;
    if (!usage) {
      // Some servers never report usage, and a budget must hold for those too.
      if (message) this.#chars = Math.max(this.#chars, charsOf(message));
      return this.#port.budgeted ? this.cutShort() : undefined;
    }
    const input_tokens = count(usage, "input_tokens");
    const output_tokens = count(usage, "output_tokens");
    const cached_tokens = count(usage.input_token_details, "cache_read");
    const reasoning_tokens = count(usage.output_token_details, "reasoning");
    this.#port.used({
      model: this.#model,
      input_tokens,
      output_tokens,
      total_tokens: count(usage, "total_tokens") || input_tokens + output_tokens,
      ...(cached_tokens > 0 && { cached_tokens }),
      ...(reasoning_tokens > 0 && { reasoning_tokens }),
    });
  }

  /** A request that fails before any of its answer has come was refused or lost, and providers do not charge for it. */
  failed(): void {
    if (this.#chars > 0) this.cutShort();
  }

  cutShort(): void {
    if (!this.#sent) return;
    const input_tokens = Math.ceil(this.#promptChars / CHARS_A_TOKEN);
    const output_tokens = Math.ceil(this.#chars / CHARS_A_TOKEN);
    const total_tokens = input_tokens + output_tokens;
    this.#port.used({ model: this.#model, input_tokens, output_tokens, total_tokens, estimated: true });
  }
}

function charsOf(said: Said): number {
  let chars = 0;
  readText(said, (_, text) => void (chars += text.length));
  return chars;
}

function count(fields: unknown, name: string): number {
  const value = isFields(fields) ? fields[name] : undefined;
  return typeof value === "number" && value > 0 ? Math.round(value) : 0;
}
