import { once } from "node:events";
import { createServer, type Server } from "node:http";
import type { AddressInfo } from "node:net";
import { getRequestListener } from "@hono/node-server";
import type { Logger } from "pino";
import type { Client } from "../client/client.ts";
import { provideOwnApi } from "../engines/js/own-api.ts";
import { noticesFor } from "../graphs/loading/notices.ts";
import { provideSdkLogger } from "../engines/js/sdk-logger.ts";
import { checkVersions } from "../engines/js/versions.ts";
import { Allowances } from "./limits/allowance.ts";
import type { Caller } from "./auth/authenticate.ts";
import { isLoopback } from "./auth/origin-guard.ts";
import { Identity } from "./auth/identity.ts";
import { adoptLogger, createLogger } from "../telemetry/log.ts";
import { guardProcess } from "../telemetry/stray-errors.ts";
import { mount, pathOf } from "./mount.ts";
import { parseOptions, type GatewayOptions, type Options } from "./options.ts";
import { openPod } from "./pod.ts";
import type { Pools } from "./pools.ts";
import { Routes } from "./http/routes.ts";
import { Sockets } from "./socket/sockets.ts";
import { noticesOfApp, ProjectApp } from "./http/project-app.ts";

/** A load balancer answers 502 when it reuses a connection that the pod is closing. Google's keep theirs for 600 s. */
const KEEP_ALIVE_MS = 620_000;

export interface Gateway {
  /** Such as `http://127.0.0.1:8787`. Undefined while the application's own server is not listening. */
  readonly url: string | undefined;
  /** Undefined where the console is off. */
  readonly consoleUrl: string | undefined;
  /**
   * The API of `threadwire/client` as this user, for your server's own code. It needs no token and opens no socket, and
   * the user's access and limits apply. It needs no closing, unless it still follows a thread.
   *
   * @example await gateway.as({ identity: "ada", org: "acme" }).enqueue({ thread_id, text: "Your order has shipped." });
   */
  as(user: Caller): Client;
  /** Hands runs over, closes sockets with 1012 and lets go of the store. An application's own server stays open. */
  close(): Promise<void>;
  /**
   * Resolves, with the reason, if the gateway has had to close by itself. That happens when a newer Threadwire has
   * changed the store's format. The process should then exit, so that it can be replaced.
   */
  readonly failed: Promise<Error>;
  /** Installs process handlers, so that an exception which a graph leaves uncaught fails its own run and not the process. */
  guardProcess(): void;
}

/** Starts a gateway. It rejects, leaving nothing open, with a message that names what is wrong. */
export async function createGateway(given: GatewayOptions): Promise<Gateway> {
  checkVersions();
  const options = parseOptions(given);
  const log = options.logger ? adoptLogger(options.logger) : await createLogger(options.logLevel);
  provideSdkLogger()(log);
  provideOwnApi();
  return openGateway(options, log);
}

/** `pools` has the engines of the graphs that run in other processes. They are closed with the gateway. */
export async function openGateway(options: Options, log: Logger, pools?: Pools): Promise<Gateway> {
  const { host, role, limits } = options;
  if (!options.server && !isLoopback(host) && !options.secured && !options.noAuth) {
    throw new Error(`Anyone who can reach ${host} could use every thread. Set up auth, or pass --no-auth.`);
  }
  for (const notice of options.app ? noticesOfApp(options.app) : []) log.warn(notice);
  const identity = new Identity(options, log);
  const { store, close: closePod, ...pod } = await openPod(options, log, pools);
  const { graphs, sessions, metrics, ownApi } = pod;
  for (const graph of graphs) {
    for (const notice of noticesFor(graph, options.secured)) log.warn({ graph: graph.name }, notice);
  }

  let closing: Promise<void> | undefined;
  const app = options.app && new ProjectApp(options.app, options, ownApi);
  const services = { ...pod, options, app, log, identity, allowances: new Allowances(limits) };
  const sockets = new Sockets(services);
  const withConsole = role !== "worker" && (options.console ?? (!options.server && isLoopback(host)));
  const health = {
    ready: () => (closing ? Promise.reject(new Error("The pod is draining.")) : store.ping()),
    async metrics() {
      // A scrape must not fail with the store, as that is when it is needed most.
      metrics.waiting.set(await store.countDue("runs").catch(() => NaN));
      return metrics.scrape();
    },
  };
  const routes = new Routes(services, health, withConsole);
  const listener = getRequestListener(routes.app.fetch, { overrideGlobalObjects: false });
  ownApi.serve((request, response) => void listener(request, response));
  const server = options.server ?? createServer({ keepAliveTimeout: KEEP_ALIVE_MS });
  const unmount = mount(server, {
    request(request, response) {
      const path = pathOf(request, options.basePath);
      const ours = options.server ? path !== undefined && routes.owns(path) : path !== undefined;
      if (ours) void listener(request, response);
      else if (!options.server) response.writeHead(404).end();
      return ours;
    },
    upgrade(request, socket, head) {
      const endpoint = routes.endpoint(pathOf(request, options.basePath) ?? "");
      if (endpoint) void sockets.accept(endpoint, request, socket, head);
      return endpoint !== undefined;
    },
  });

  async function close(): Promise<void> {
    sockets.refuseNew();
    services.allowances.close();
    await sessions.drain(options.drainMs);
    routes.close();
    await sockets.close();
    unmount();
    if (!options.server) await closeServer(server);
    await closePod();
  }

  if (!options.server) {
    try {
      await once(server.listen(options.port, host), "listening");
    } catch (error) {
      await close();
      const { code, message } = error as NodeJS.ErrnoException;
      const cause = code === "EADDRINUSE" ? "the port is in use. Choose another with --port." : message;
      throw new Error(`Cannot listen on ${host}:${options.port}: ${cause}`, { cause: error });
    }
  }
  const superseded = new Promise<Error>((resolve) => store.onSuperseded(resolve));
  const failed = Promise.race([superseded, ...(pools ? [pools.broken] : [])]).then(async (reason) => {
    log.error(reason.message);
    // A superseded store refuses everything, so handing runs over fails too.
    await (closing ??= close()).catch(() => {});
    return reason;
  });
  return {
    failed,
    as: (user) => ownApi.client(identity.vouchedFor(user)),
    get url() {
      return urlOf(server, options.basePath);
    },
    get consoleUrl() {
      return withConsole ? urlOf(server, `${options.basePath}/`) : undefined;
    },
    close: () => (closing ??= close()),
    guardProcess: () => guardProcess(log, () => (closing ??= close())),
  };
}

function urlOf(server: Server, basePath: string): string | undefined {
  const { address, family, port } = (server.address() ?? {}) as Partial<AddressInfo>;
  return port ? `http://${family === "IPv6" ? `[${address}]` : address}:${port}${basePath}` : undefined;
}

/** Requests under way get a moment to finish. */
async function closeServer(server: Server): Promise<void> {
  const timer = setTimeout(() => server.closeAllConnections(), 1000);
  await new Promise((resolve) => server.close(resolve));
  clearTimeout(timer);
}
