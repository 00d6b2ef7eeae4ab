import { Hono } from "hono";
import type { Fields } from "../../protocol/view.ts";
import { provideOwnApi, type OwnFetch } from "../js/own-api.ts";
import type { WireRequest, WireResponse } from "../pipe.ts";
import type { Line } from "../pool/line.ts";
import type { Pool } from "../pool/pool.ts";

/** A request that the project's app is answering. */
interface Exchange {
  /** Gives the gateway's own answer. `body` is the request's, in base64, as the app's middleware has left it. */
  onward(body: string | undefined): Promise<Response>;
  /** Calls the gateway as the request's user. A public route has none. */
  fetch: OwnFetch | undefined;
}

/** A route may start work that outlives its response, such as a background task that starts a run. */
const CALLS_AFTER_MS = 60_000;

/** Takes each request through a Python `http.app`, as if that were the middleware and the routes of a Hono app. */
export class AppRelay {
  readonly #exchanges = new Map<number, Exchange>();
  #numbers = 0;

  /** The requests that the engine makes for the app. */
  readonly answers = {
    onward: async ({ exchange, body }: { exchange: number; body?: string }, { bodies }: Line) =>
      bodies.sendResponse(await this.#exchanges.get(exchange)!.onward(body)),
    fetchForApp: async ({ exchange, request }: { exchange: number; request: WireRequest }, { bodies }: Line) => {
      const response = await this.#exchanges.get(exchange)?.fetch?.(bodies.receiveRequest(request));
      const message = "A client with no URL calls the gateway as the user of a request, and here there is none.";
      return bodies.sendResponse(response ?? Response.json({ message }, { status: 401 }));
    },
  };

  appFor(pool: Pool): Hono {
    const app = new Hono<{ Variables: { auth?: { user: Fields } } }>().use("*", async (c, next) => {
      const fetch = provideOwnApi().current?.fetch;
      const line = await pool.line();
      const [number, request] = [++this.#numbers, line.bodies.sendRequest(c.req.raw)];
      let passed = false;
      const onward = async (body: string | undefined) => {
        passed = true;
        const { url, method, headers } = c.req.raw;
        if (request.body !== undefined)
          c.req.raw = new Request(url, { method, headers, body: Buffer.from(body ?? "", "base64") });
        await next();
        return c.res;
      };
      this.#exchanges.set(number, { onward, fetch });
      try {
        const sent = { exchange: number, request, user: c.get("auth")?.user };
        const response = (await line.request("http", sent)) as WireResponse | null;
        if (!response) {
          passed = true;
          return await next();
        }
        const hasBody = c.req.method !== "HEAD" && ![204, 205, 304].includes(response.status);
        if (!hasBody) line.send({ cancel: response.body as number });
        // Hono would add the old response's headers, which the app's middleware may have removed.
        c.res = undefined;
        c.res = line.bodies.receiveResponse({ ...response, body: hasBody ? response.body : undefined });
        return undefined;
      } finally {
        const forget = () => (this.#exchanges.delete(number), line.bodies.withdraw(request.body));
        if (passed || !c.finalized) forget();
        else setTimeout(forget, CALLS_AFTER_MS).unref();
      }
    });
    return app as unknown as Hono;
  }
}
