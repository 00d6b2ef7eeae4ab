import { pino, stdSerializers, type Logger } from "pino";
import { maskSecrets } from "./secrets.ts";

const serializers = { err: describe, msg: (text: unknown) => (typeof text === "string" ? maskSecrets(text) : text) };

/** JSON lines, or short coloured ones on a terminal. */
export async function createLogger(level: string): Promise<Logger> {
  const options = { level, serializers };
  if (!process.stdout.isTTY) return pino(options);
  const { build } = await import("pino-pretty");
  return pino(options, build({ ignore: "pid,hostname", singleLine: true, sync: true }));
}

export function adoptLogger(logger: Logger): Logger {
  return logger.child({}, { serializers });
}

/** Clients of model providers hang whole requests on their errors, so only these fields are logged. */
function describe(error: unknown): object {
  if (!(error instanceof Error)) return { type: typeof error };
  const { type, stack } = stdSerializers.err(error);
  // An error that comes from an engine's process has lost its class, and keeps only its name.
  return {
    type: error.constructor === Error ? error.name : type,
    message: maskSecrets(messageOf(error)),
    stack: maskSecrets(stack),
  };
}

/** The error's message and those of its causes. A wrapper often repeats its cause's message, which is then left out. */
function messageOf(error: Error): string {
  const seen = new Set<Error>();
  let text = "";
  for (let each: unknown = error; each instanceof Error && !seen.has(each); each = each.cause) {
    seen.add(each);
    if (!text.includes(each.message)) text += `${text && ": "}${each.message}`;
  }
  return text;
}
