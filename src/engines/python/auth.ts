import { isFields } from "../../protocol/parse.ts";
import type { Fields } from "../../protocol/view.ts";
import { EngineLost } from "../engine.ts";
import type { Pool } from "../pool/pool.ts";

/** What the project's `Auth` object has. A handler is named as in JavaScript: "threads:create", "threads" or "*". */
export interface LoadedAuth {
  authenticates: boolean;
  handlers: string[];
}

export interface AuthHandlers {
  authenticate?: (request: Request) => Promise<unknown>;
  callbacks: Record<string, (asked: Fields) => Promise<unknown>>;
}

/** Stands for a Python `Auth` object, in the form of a JavaScript one. The gateway's rules cannot tell them apart. */
export function authThrough(pool: Pool, { authenticates, handlers }: LoadedAuth): AuthHandlers {
  async function ask(name: string, sent: Fields): Promise<Fields> {
    const answer = (await pool.call(name, sent).catch((error: unknown) => {
      // With this status the caller is told to try again, and not that their credentials are wrong.
      throw error instanceof EngineLost ? Object.assign(new Error(error.message), { status: 503 }) : error;
    })) as Fields & { refusal?: { status: number; message: string } };
    if (!answer.refusal) return answer;
    throw Object.assign(new Error(answer.refusal.message), { name: "HTTPException", status: answer.refusal.status });
  }

  const authenticate = async ({ method, url, headers }: Request) =>
    (await ask("authenticate", { method, url, headers: [...headers] })).user;
  const callback = (handler: string) => async (asked: Fields) => {
    const { ruling, value } = await ask("authorize", { ...asked, handler });
    become(asked.value as Fields, value as Fields);
    return ruling;
  };
  return {
    ...(authenticates && { authenticate }),
    callbacks: Object.fromEntries(handlers.map((handler) => [handler, callback(handler)])),
  };
}

/** Repeats the changes that a handler has made to its copy of a value. The caller may hold the objects inside it. */
function become(value: Fields, changed: Fields): void {
  for (const key of Object.keys(value)) if (!Object.hasOwn(changed, key)) delete value[key];
  for (const [key, now] of Object.entries(changed)) {
    const old = Object.hasOwn(value, key) ? value[key] : undefined;
    if (isFields(old) && isFields(now)) become(old, now);
    else Object.defineProperty(value, key, { value: now, enumerable: true, writable: true, configurable: true });
  }
}
