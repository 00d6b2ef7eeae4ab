import * as z from "zod/mini";
import { isFields } from "../protocol/parse.ts";
import type { Fields } from "../protocol/view.ts";

const minutes = z.nullish(z.number().check(z.gt(0)));

/** The key `store` of `langgraph.json`. Ranking is exact and takes vectors of any length, so `dims` is not needed. */
export const storeSettings = z.strictObject({
  index: z.nullish(
    z.strictObject({ embed: z.string(), dims: z.optional(z.int()), fields: z.nullish(z.array(z.string())) }),
  ),
  ttl: z.nullish(
    z.strictObject({ default_ttl: minutes, refresh_on_read: z.optional(z.boolean()), sweep_interval_minutes: minutes }),
  ),
});

/** By the names that LangGraph's platform gives providers: the package, its class, and what the class calls the model. */
const PROVIDERS: Record<string, [module: string, name: string, modelField?: string]> = {
  openai: ["@langchain/openai", "OpenAIEmbeddings"],
  azure_openai: ["@langchain/openai", "AzureOpenAIEmbeddings", "azureOpenAIApiEmbeddingsDeploymentName"],
  bedrock: ["@langchain/aws", "BedrockEmbeddings"],
  cohere: ["@langchain/cohere", "CohereEmbeddings"],
  google_genai: ["@langchain/google-genai", "GoogleGenerativeAIEmbeddings"],
  google_vertexai: ["@langchain/google-vertexai", "VertexAIEmbeddings"],
  mistralai: ["@langchain/mistralai", "MistralAIEmbeddings"],
  ollama: ["@langchain/ollama", "OllamaEmbeddings"],
};

type Load = (reference: string) => Promise<unknown>;

/** The option `memory` that the settings stand for. */
export function memoryOption({ index, ttl }: z.infer<typeof storeSettings>, embeddings: unknown): Fields {
  const ms = (given: number | null | undefined) => (given ? Math.ceil(given * 60_000) : undefined);
  return {
    embeddings,
    fields: index?.fields ?? undefined,
    ttlMs: ms(ttl?.default_ttl),
    refreshOnRead: ttl?.refresh_on_read,
    sweepMs: ms(ttl?.sweep_interval_minutes),
  };
}

/** Whether "store.index.embed" names a file of the project, and not a provider's model. */
export function namesFile(embed: string): boolean {
  return /\.(?:[cm]?[jt]s|py)(?::[^:/\\]+)?$/.test(embed);
}

/** The JavaScript embedder that "store.index.embed" names. `load` imports a reference such as "./file.ts:export". */
export async function embedderOf(embed: string, load: Load): Promise<unknown> {
  const refuse = (problem: string, cause?: unknown) =>
    new Error(`In langgraph.json, "store.index.embed" is "${embed}", ${problem}`, { cause });
  if (namesFile(embed)) {
    const given = await load(embed);
    if (isFields(given) && typeof given.embedQuery === "function") return given;
    if (typeof given !== "function") throw refuse("which is neither LangChain embeddings nor a function of texts.");
    const embedDocuments = given as (texts: string[]) => Promise<number[][]>;
    return { embedDocuments, embedQuery: async (text: string) => (await embedDocuments([text]))[0] };
  }

  const [, provider = "", model] = /^([\w-]+):(.+)$/.exec(embed) ?? [];
  const known = Object.entries(PROVIDERS).find(([name]) => name === provider.replace("-", "_"));
  if (!known) {
    const names = Object.keys(PROVIDERS).join(", ");
    throw refuse(`and must be "./file.ts:export", or "provider:model" with one of: ${names}.`);
  }
  const [module, name, modelField = "model"] = known[1];
  try {
    const exports = (await import(module)) as Record<string, new (fields: Fields) => unknown>;
    return new exports[name]!({ [modelField]: model });
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    const missing = code === "ERR_MODULE_NOT_FOUND";
    throw refuse(
      missing ? `which needs a package. Run: npm install ${module}` : `which cannot be made: ${message}`,
      error,
    );
  }
}
