import type { CallbackManagerForLLMRun } from "@langchain/core/callbacks/manager";
import { BaseChatModel } from "@langchain/core/language_models/chat_models";
import { AIMessageChunk, type AIMessageChunkFields, type BaseMessage } from "@langchain/core/messages";
import { ChatGenerationChunk, type ChatResult } from "@langchain/core/outputs";

/** A piece of text, or the fields of a chunk. */
export type Piece = string | Partial<AIMessageChunkFields>;
export type Script = (messages: BaseMessage[], signal?: AbortSignal) => Iterable<Piece> | AsyncIterable<Piece>;

/** A chat model that streams what its script says. */
export class ScriptedModel extends BaseChatModel {
  readonly script: Script;

  constructor(script: Script) {
    super({});
    this.script = script;
  }

  _llmType(): string {
    return "scripted";
  }

  override bindTools(): this {
    return this;
  }

  override async *_streamResponseChunks(
    messages: BaseMessage[],
    options: this["ParsedCallOptions"],
    run?: CallbackManagerForLLMRun,
  ) {
    for await (const piece of this.script(messages, options.signal)) {
      options.signal?.throwIfAborted();
      const message = new AIMessageChunk(typeof piece === "string" ? piece : { content: "", ...piece });
      const chunk = new ChatGenerationChunk({
        text: typeof message.content === "string" ? message.content : "",
        message,
      });
      yield chunk;
      await run?.handleLLMNewToken(chunk.text, undefined, undefined, undefined, undefined, { chunk });
    }
  }

  async _generate(messages: BaseMessage[], options: this["ParsedCallOptions"]): Promise<ChatResult> {
    let whole: ChatGenerationChunk | undefined;
    for await (const chunk of this._streamResponseChunks(messages, options)) whole = whole?.concat(chunk) ?? chunk;
    return { generations: whole ? [whole] : [] };
  }
}

/** The chunk that asks for these tool calls. */
export function toolCalls(...calls: { name: string; args?: object; id?: string }[]): Piece {
  const tool_call_chunks = calls.map(({ name, args = {}, id = `call_${crypto.randomUUID().slice(0, 8)}` }, index) => ({
    type: "tool_call_chunk" as const,
    index,
    id,
    name,
    args: JSON.stringify(args),
  }));
  return { tool_call_chunks };
}
