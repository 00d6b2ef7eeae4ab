import { Hono, type Context } from "hono";
import type { ContentfulStatusCode } from "hono/utils/http-status";
import { ProtocolError } from "../../protocol/errors.ts";
import type { Dialect, DialectEnv, DialectHost } from "../dialect.ts";
import { assistantRoutes } from "./resources/assistants.ts";
import { cronRoutes } from "./resources/crons.ts";
import { storeRoutes } from "./resources/store.ts";
import { commandRoutes, threadSocket } from "./thread-stream/commands.ts";
import { NotOffered } from "./request.ts";
import { runRoutes } from "./runs/routes.ts";
import { threadRoutes } from "./threads/routes.ts";
import { stateRoutes } from "./threads/state-routes.ts";

/** The API of LangGraph's own server, as far as its SDK and its two React hooks need it. */
export function langgraphDialect(host: DialectHost): Dialect {
  const routes = new Hono<DialectEnv>()
    .get("/ok", (c) => c.json({ ok: true }))
    .get("/info", (c) => c.json({ flags: { assistants: true, crons: true, store: host.servesMemory } }))
    .route("/", assistantRoutes(host))
    .route("/", cronRoutes(host))
    .route("/", storeRoutes(host))
    .route("/", threadRoutes(host))
    .route("/", stateRoutes(host))
    .route("/", runRoutes(host))
    .route("/", commandRoutes(host))
    .on("POST", ["/threads/prune", "/runs/batch", "/runs/cancel"], notOffered)
    .on("GET", ["/threads/:thread/stream", "/runs/:run/stream"], notOffered)
    .patch("/threads/:thread/state", notOffered)
    .delete("/threads/:thread/runs/:run", notOffered)
    .all("*", (c) => {
      throw new ProtocolError("not_found", `There is no route ${routeOf(c)}.`);
    })
    .onError((thrown, c) => {
      if (thrown instanceof NotOffered) return c.json({ code: "not_offered", detail: thrown.message }, 501);
      const { error, status } = host.refusal(thrown);
      return c.json(
        { code: error.code, detail: error.message, details: error.details },
        status as ContentfulStatusCode,
      );
    });

  return {
    prefix: "/langgraph",
    routes,
    socket(path) {
      const thread = /^\/threads\/([\w.:-]+)\/stream\/events$/.exec(path.replaceAll(/%3A/gi, ":"))?.[1];
      return thread === undefined ? undefined : (wire, channel) => threadSocket(host, thread, wire, channel);
    },
  };
}

function notOffered(c: Context): never {
  throw new NotOffered(routeOf(c));
}

function routeOf({ req }: Context): string {
  return `${req.method} ${req.path.slice(0, 200)}`;
}
