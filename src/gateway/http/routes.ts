import { RESPONSE_ALREADY_SENT } from "@hono/node-server/utils/response";
import { Hono, type Context, type Next } from "hono";
import type { Dialect } from "../../dialects/dialect.ts";
import { ProtocolError } from "../../protocol/errors.ts";
import { badField, parseCommand } from "../../protocol/parse.ts";
import { NativeSpeaker } from "../socket/native-speaker.ts";
import { attachmentRoutes, withInlineFiles } from "./attachments.ts";
import { CONSOLE_PATH, serveConsole } from "./console.ts";
import { createDialects, dialectEndpoint, LentChannel } from "../dialects.ts";
import { comeBackLater, EventStream, EventStreams, listScope, subscribeCommand } from "./event-stream.ts";
import { admitCaller, admitOrigin, readBody, refuse, type Env } from "./requests.ts";
import { pathOf } from "../mount.ts";
import { userRoutes } from "./users.ts";
import { refusalFor, success } from "../replies.ts";
import type { Services } from "../services.ts";
import type { Endpoint } from "../socket/sockets.ts";

const OPERATOR_PATH = /^\/(healthz|readyz|metrics)$/;
const CLIENT_PATH =
  /^\/v1\/(info|commands|list\/events|socket|users\/[^/]+(\/export)?|threads\/[^/]+(\/events|\/attachments(\/[^/]+)?)?)$/;
const STREAM_PATH = /^\/v1\/(list|threads\/[^/]+)\/events$/;
const LANGGRAPH_PATH = /^\/(threads|assistants|runs|store|info)(\/|$)/;

export interface Health {
  /** Rejects with the reason why the pod should get no traffic. */
  ready(): Promise<void>;
  metrics(): Promise<string>;
}

/** What the gateway serves at each path. Paths here are without the base path. */
export class Routes {
  readonly app: Hono<Env>;
  readonly #services: Services;
  readonly #console: boolean;
  /** A worker serves no clients, but its graphs can still call the gateway's API. */
  readonly #serves: boolean;
  readonly #streams = new EventStreams();
  readonly #dialects: Dialect[];

  constructor(services: Services, health: Health, withConsole: boolean) {
    const { basePath, role } = services.options;
    // The path as it was sent: a proxy that only passes /v1 may pass /v1/../metrics too.
    const app = (this.app = new Hono<Env>({ getPath: (_, given) => pathOf(given!.env!.incoming, basePath)! }));
    this.#services = services;
    this.#serves = role !== "worker";
    this.#console = withConsole;
    this.#dialects = createDialects(services, this.#streams);
    app.onError((error, c) => {
      const refusal = refusalFor(error, services, { connection_id: c.var.channel?.id });
      return (STREAM_PATH.test(c.req.path) && comeBackLater(c, refusal)) || refuse(c, refusal);
    });
    app.notFound((c) => {
      const { method, path } = c.req;
      const hint = LANGGRAPH_PATH.test(path)
        ? ` LangGraph's clients need a URL that ends in ${basePath}/langgraph.`
        : "";
      return refuse(c, new ProtocolError("not_found", `There is no route ${method} ${path}.${hint}`));
    });
    app.get("/healthz", (c) => c.text("ok"));
    app.get("/readyz", (c) =>
      health.ready().then(
        () => c.text("ok"),
        (error: Error) => c.text(error.message, 503),
      ),
    );
    app.get("/metrics", async (c) =>
      c.text(await health.metrics(), 200, { "Content-Type": "text/plain; version=0.0.4; charset=utf-8" }),
    );
    if (withConsole) app.get("*", (c, next) => (CONSOLE_PATH.test(c.req.path) ? serveConsole(c, c.req.path) : next()));
    this.#serveClients();
  }

  /** Whether a request is for the gateway, and not for the application whose server it shares. */
  owns(path: string): boolean {
    if (OPERATOR_PATH.test(path) || (this.#console && CONSOLE_PATH.test(path))) return true;
    return this.#serves && this.#isForClients(path);
  }

  endpoint(path: string): Endpoint | undefined {
    const services = this.#services;
    if (!this.#serves) return undefined;
    if (path === "/v1/socket")
      return { hello: true, speak: (socket, request) => new NativeSpeaker(services, socket, request) };
    return dialectEndpoint(services, this.#dialects, path);
  }

  close(): void {
    this.#streams.close();
  }

  #isForClients(path: string): boolean {
    return CLIENT_PATH.test(path) || this.#dialects.some(({ prefix }) => path.startsWith(`${prefix}/`));
  }

  /** Every route added after `#admit`, now or later, is behind it. */
  #serveClients(): void {
    const { app } = this;
    const services = this.#services;
    if (!this.#serves) app.use(async (c, next) => (services.ownApi.callerOf(c.env.incoming) ? next() : c.notFound()));
    app.get("/v1/socket", () => {
      throw new ProtocolError("bad_request", "This is a WebSocket. A proxy must pass on Upgrade and Connection.");
    });
    app.use((c, next) => this.#admit(c, next));

    app.route("/", attachmentRoutes(services.options.limits));
    app.route("/", userRoutes(services));
    for (const prefix of ["/v1", ...this.#dialects.map((dialect) => dialect.prefix)])
      app.use(`${prefix}/*`, withInlineFiles);
    app.get("/v1/info", (c) => c.json(c.var.channel.describe()));
    app.post("/v1/commands", (c) => this.#command(c));
    app.get("/v1/threads/:id", async (c) =>
      c.json(await c.var.channel.view(subscribeCommand(c.req.param("id"), {}).thread_id)),
    );
    app.get("/v1/threads/:id/events", async (c) => {
      const command = subscribeCommand(c.req.param("id"), c.req.query(), c.req.header("last-event-id"));
      const stream = new EventStream(c.var.channel, c.env.outgoing);
      const subscription = await c.var.channel.subscribe(command, stream.outlet, () => stream.end());
      this.#streams.begin(stream);
      stream.write(`: open ${subscription.head}\n\n`);
      subscription.start();
      return RESPONSE_ALREADY_SENT;
    });
    app.get("/v1/list/events", async (c) => {
      const scope = listScope(c.req.query());
      const stream = new EventStream(c.var.channel, c.env.outgoing);
      const subscription = await c.var.channel.subscribeList(scope, stream.outlet, () => stream.end());
      this.#streams.begin(stream);
      stream.write(": open\n\n");
      subscription.start();
      return RESPONSE_ALREADY_SENT;
    });

    for (const { prefix, routes } of this.#dialects) {
      const lend = new Hono<{ Variables: { channel: unknown } }>().use((c, next) => {
        c.set("channel", new LentChannel(c.var.channel as Env["Variables"]["channel"]));
        return next();
      });
      app.route(prefix, lend).route(prefix, routes);
    }
  }

  /** The origin's check, auth, and the project's own app, in that order. */
  async #admit(c: Context<Env>, next: Next): Promise<Response | undefined> {
    const services = this.#services;
    const { app } = services;
    const owned = this.#isForClients(c.req.path);
    if (!owned && !app) return c.notFound();
    if (!admitOrigin(services, c.env)) return c.body(null, 204);
    const isPublic = app?.isPublic(c.env.incoming);
    // A public pattern may cover the gateway's own routes too. Middleware must then see the caller whom they will serve.
    const admitted = owned || !isPublic ? admitCaller(services, c.env) : undefined;
    const channel = await (isPublic ? admitted?.catch(() => undefined) : admitted);
    const onward = async () => {
      if (!owned) return c.notFound();
      c.set("channel", await admitted!);
      await next();
      return c.res;
    };
    if (!app) return onward();
    const response = await app.answer(c.env, channel?.principal, onward);
    // Without this, Hono would merge the gateway's first response into the response that the app returns.
    c.res = undefined;
    return (c.res = response);
  }

  async #command(c: Context<Env>): Promise<Response> {
    const { channel } = c.var;
    const body = await readBody(this.#services, channel, c.env.incoming);
    if (!body) throw new ProtocolError("bad_request", "The body is empty. Send one command as JSON.");
    c.set("id", body.id);
    if ("refusal" in body) throw body.refusal;
    const { id: _, ...fields } = body.fields;
    const command = parseCommand(fields);
    if (command.type === "hello" || command.type === "subscribe" || command.type === "unsubscribe") {
      throw badField(
        "type",
        `${command.type} needs a socket. Over HTTP there are /v1/info and /v1/threads/:id/events.`,
      );
    }
    if (command.type === "subscribe_list" || command.type === "unsubscribe_list")
      throw badField("type", `${command.type} needs a socket. Over HTTP there is /v1/list/events.`);
    return c.json(success(body.id, command.type === "ping" ? {} : await channel.execute(command)));
  }
}
