import type { IncomingMessage } from "node:http";
import { Readable } from "node:stream";
import type { HttpBindings } from "@hono/node-server";
import { RESPONSE_ALREADY_SENT } from "@hono/node-server/utils/response";
import { Hono, type Context } from "hono";
import { callingGateway, type OwnFetch } from "../../engines/js/own-api.ts";
import { pastLimit } from "../../protocol/errors.ts";
import type { Principal } from "../../sessions/access/access.ts";
import { matcher } from "../auth/graph-headers.ts";
import type { Options } from "../options.ts";
import type { OwnApi } from "../own-api.ts";

/** A project's app was written for a server that has LangGraph's API at its root, so it sees paths without this. */
const API_PREFIX = /^\/langgraph(?=\/)/;

const UPLOAD_PATH = /^\/v1\/threads\/[^/]+\/attachments$/;

/** Middleware that calls the gateway on every request would otherwise call itself for ever. */
const NESTED_CALLS = 4;

interface AppEnv {
  Bindings: { principal: Principal | undefined; isPublic?: boolean; onward(c: Context<AppEnv>): Promise<Response> };
  Variables: { auth: object | undefined };
}

/** The project's own Hono app. Its routes are served, and its middleware goes around the gateway's. */
export class ProjectApp {
  readonly #app = new Hono<AppEnv>();
  readonly #options: Options;
  readonly #isPublic: (path: string) => boolean;
  readonly #ownApi: OwnApi;
  /** For a principal that the app's own call has: how many such calls it lies within. */
  readonly #depths = new WeakMap<Principal, number>();

  constructor(app: Hono, options: Options, ownApi: OwnApi) {
    this.#ownApi = ownApi;
    this.#options = options;
    this.#isPublic = matcher(options.publicRoutes);
    this.#app
      .use((c, next) => {
        const user = c.env.principal?.claims;
        c.set("auth", user && { user, scopes: user.permissions });
        const { principal, isPublic } = c.env;
        return callingGateway(principal && !isPublic ? this.#fetchAs(principal) : undefined, next);
      })
      .route("/", app)
      .all("*", (c) => c.env.onward(c))
      .onError((error) => {
        if ("getResponse" in error) return error.getResponse();
        throw error;
      });
  }

  /** Whether the app may answer the request without auth. The gateway's own routes never do. */
  isPublic(incoming: IncomingMessage): boolean {
    return this.#isPublic(this.#urlOf(incoming).pathname);
  }

  /** The app's answer to a request. Where it has none, `onward` gives the gateway's, which its middleware may change. */
  async answer(env: HttpBindings, principal: Principal | undefined, onward: () => Promise<Response>) {
    const { incoming, outgoing } = env;
    const request = this.#requestOf(incoming, /^(GET|HEAD)$/.test(incoming.method!) ? null : this.#bodyOf(incoming));
    const response = await this.#app.fetch(request, {
      principal,
      isPublic: this.isPublic(incoming),
      async onward(c) {
        if (request.bodyUsed || (c.req.raw !== request && c.req.raw.body)) env.incoming = await replayed(incoming, c);
        // A stream's headers are gone before `onward` returns, so those that middleware has set so far go with them.
        outgoing.setHeaders(c.newResponse(null).headers);
        // The gateway's own work can go on to start other users' runs, which must not call it as this user.
        const given = await callingGateway(undefined, onward);
        return new Response(given.body, given);
      },
    });
    return outgoing.headersSent ? RESPONSE_ALREADY_SENT : response;
  }

  /** The response with which the app refuses a socket, if it does. `token` is one that came later, in `hello`. */
  async refusalOf(incoming: IncomingMessage, principal: Principal, token?: string): Promise<Response | undefined> {
    const request = this.#requestOf(incoming, null);
    if (token) request.headers.set("authorization", `Bearer ${token}`);
    let passed = false;
    const onward = async () => ((passed = true), new Response(null));
    const response = await this.#app.fetch(request, { principal, onward });
    if (!passed || !response.ok) return response;
    await response.body?.cancel();
    return undefined;
  }

  /** The app's code is the author's, so what it sends as a user may have any input. */
  #fetchAs(principal: Principal): OwnFetch {
    return async (request) => {
      const depth = (this.#depths.get(principal) ?? 0) + 1;
      if (depth > NESTED_CALLS) {
        const message = `Calls of http.app to the gateway are nested ${NESTED_CALLS} deep. Its middleware sees those calls too.`;
        return Response.json({ message }, { status: 400 });
      }
      const caller = { ...principal, authored: true } as const;
      this.#depths.set(caller, depth);
      return this.#ownApi.fetch(request, caller);
    };
  }

  #urlOf(incoming: IncomingMessage): URL {
    const url = new URL(
      `http://localhost${incoming.url!.slice(this.#options.basePath.length).replace(API_PREFIX, "")}`,
    );
    return Object.assign(url, { host: incoming.headers.host ?? "" });
  }

  #requestOf(incoming: IncomingMessage, body: ReadableStream | null): Request {
    const headers = Object.entries(incoming.headers).map(([name, value]) => [name, String(value)] as [string, string]);
    return new Request(this.#urlOf(incoming), {
      method: incoming.method,
      headers,
      body,
      duplex: "half",
    } as RequestInit);
  }

  /** It reads nothing until the app asks, so that a body which the app leaves alone still reaches the gateway. */
  #bodyOf(incoming: IncomingMessage): ReadableStream<Buffer> {
    const name = UPLOAD_PATH.test(this.#urlOf(incoming).pathname) ? "attachment_bytes" : "frame_bytes";
    const limit = this.#options.limits[name];
    const chunks = incoming.iterator({ destroyOnReturn: false }) as AsyncIterator<Buffer, undefined>;
    let size = 0;
    const pull = async (controller: ReadableStreamDefaultController<Buffer>) => {
      const { value } = await chunks.next();
      if (!value) return controller.close();
      if ((size += value.length) > limit) throw pastLimit("The body is too large", name, limit);
      controller.enqueue(value);
    };
    return new ReadableStream({ pull }, { highWaterMark: 0 });
  }
}

/** The request once more, with the body that middleware has read or replaced. */
async function replayed({ headers, method, url, socket }: IncomingMessage, c: Context): Promise<IncomingMessage> {
  const body = Buffer.from(await (c.req.raw.bodyUsed ? c.req : c.req.raw).arrayBuffer());
  const fields = { headers: { ...headers, "content-length": String(body.length) }, method, url, socket };
  return Object.assign(Readable.from([body]), fields) as IncomingMessage;
}

/** Middleware for the paths of LangGraph's API does not see the other ways to a thread. */
export function noticesOfApp({ routes }: Hono): string[] {
  const paths = routes.filter(({ path, handler }) => handler.length > 1 && /^\/(threads|runs)\b/.test(path));
  return [...new Set(paths.map(({ path }) => path))].map(
    (path) =>
      `the middleware of http.app at ${path} sees only requests to /langgraph; to cover the socket and the other routes too, use it at "*"`,
  );
}
