import type { ServerResponse } from "node:http";
import type { HttpBindings } from "@hono/node-server";
import { RESPONSE_ALREADY_SENT } from "@hono/node-server/utils/response";
import { Hono, type Context } from "hono";
import { bodyLimit } from "hono/body-limit";
import { ProtocolError } from "../protocol/errors.ts";
import type { Reply } from "../protocol/frames.ts";
import { badField, parseCommand } from "../protocol/parse.ts";
import { Channel } from "./channel.ts";
import { streamEvents, subscribeCommand } from "./event-stream.ts";
import { readFrame } from "./frames.ts";
import { guard } from "./guard.ts";
import { failure, HTTP_STATUS, refusalFor, success } from "./replies.ts";
import type { Services } from "./services.ts";

type Env = { Bindings: HttpBindings; Variables: { channel: Channel; id: Reply["id"] } };

export interface Health {
  /** Rejects with the reason why the pod should get no traffic. */
  ready(): Promise<void>;
}

/** The gateway's HTTP side. */
export class Routes {
  readonly app = new Hono<Env>();
  readonly #streams = new Set<ServerResponse>();

  constructor(services: Services, health: Health) {
    const { app } = this;
    app.onError((error, c) => refuse(c, refusalFor(error, services.log, { connection_id: c.var.channel?.id })));
    app.notFound((c) => refuse(c, new ProtocolError("not_found", `There is no route ${c.req.method} ${c.req.path}.`)));
    app.get("/healthz", (c) => c.text("ok"));
    app.get("/readyz", (c) =>
      health.ready().then(
        () => c.text("ok"),
        (error: Error) => c.text(error.message, 503),
      ),
    );
    if (services.options.role !== "worker") this.#serveClients(services);
  }

  /** Whether a request is for the gateway, and not for the application whose server it shares. */
  owns(path: string): boolean {
    return /^\/(healthz|readyz|v1\/commands|v1\/socket|v1\/threads\/[^/]+(\/events)?)$/.test(path);
  }

  close(): void {
    for (const stream of this.#streams) stream.end();
  }

  #serveClients(services: Services): void {
    const { app } = this;
    const { options } = services;
    const { frame_bytes } = options.limits;
    app.use("/v1/*", (c, next) => {
      guard(c.env.incoming, options);
      c.set("channel", new Channel(services));
      return next();
    });

    const tooLarge = () => {
      throw new ProtocolError("limit", `The body is too large: frame_bytes is ${frame_bytes}.`, {
        limit: "frame_bytes",
      });
    };
    app.post("/v1/commands", bodyLimit({ maxSize: frame_bytes, onError: tooLarge }), async (c) => {
      if (!/^application\/json\s*(;|$)/i.test(c.req.header("content-type") ?? "")) {
        throw new ProtocolError("bad_request", "The Content-Type must be application/json.");
      }
      const frame = readFrame(await c.req.text(), options.limits);
      c.set("id", frame.id);
      if ("refusal" in frame) throw frame.refusal;
      const command = parseCommand(frame.fields);
      if (command.type === "hello" || command.type === "subscribe" || command.type === "unsubscribe") {
        throw badField("type", `${command.type} needs a socket. Over HTTP, follow a thread at /v1/threads/:id/events.`);
      }
      return c.json(success(frame.id, command.type === "ping" ? {} : await c.var.channel.execute(command)));
    });

    app.get("/v1/threads/:id", async (c) => {
      const { thread_id } = subscribeCommand(c.req.param("id"), {}, undefined);
      return c.json(await c.var.channel.view(thread_id));
    });

    app.get("/v1/threads/:id/events", async (c) => {
      const response = c.env.outgoing;
      await streamEvents(
        c.var.channel,
        subscribeCommand(c.req.param("id"), c.req.query(), c.req.header("last-event-id")),
        response,
      );
      if (!response.destroyed) this.#streams.add(response.on("close", () => this.#streams.delete(response)));
      return RESPONSE_ALREADY_SENT;
    });
  }
}

function refuse(c: Context<Env>, error: ProtocolError): Response {
  return c.json(failure(c.var.id ?? null, error), HTTP_STATUS[error.code]);
}
