import { writeFileSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { provideOwnApi } from "../../engines/js/own-api.ts";
import { createGateway, type Gateway } from "../../gateway/gateway.ts";
import { adoptLogger, createLogger } from "../../telemetry/log.ts";
import { guardProcess } from "../../telemetry/stray-errors.ts";
import { parseOptions, type GatewayOptions, type Options } from "../../gateway/options.ts";
import { loadProject } from "../../graphs/loading/project.ts";
import { provideSdkLogger } from "../../engines/js/sdk-logger.ts";
import { withFlags, type Flags } from "./flags.ts";
import { forDevelopment } from "./dev.ts";

const DATA = ".threadwire/threads.db";

/** Loads the project, and gives its options with what flags and variables set. */
export async function openProject(flags: Flags, defaults: object, warnings: string[]) {
  const manifest = flags.config;
  const warn = (warning: string) => void warnings.push(warning);
  const logGraphsTo = provideSdkLogger();
  provideOwnApi();
  const project = await loadProject(manifest, warn);
  const data = resolve(dirname(manifest), DATA);
  const chosen = withFlags({ data, ...defaults, ...project }, flags, process.env) as unknown as GatewayOptions;
  const given = flags.dev ? forDevelopment(chosen, flags, warn) : chosen;
  const options = parseOptions(given);
  const log = options.logger ?? (await createLogger(options.logLevel));
  for (const warning of warnings) log.warn(warning);
  logGraphsTo(adoptLogger(log));
  return { given, options, log };
}

export async function serve(flags: Flags, defaults: object, warnings: string[]): Promise<string> {
  const { given, options, log } = await openProject(flags, defaults, warnings);

  // Signals are heard from now on, as a gateway can claim runs before it listens.
  const starting = createGateway({ ...given, logger: log });
  guardProcess(log, async () => (await starting).close());
  let signalledAt: number | undefined;
  const stop = (signal: string) => {
    // A terminal and the npm around us both pass on one Ctrl-C.
    if (Date.now() - (signalledAt ?? Infinity) > 500) process.exit(1);
    if (signalledAt !== undefined) return;
    signalledAt = Date.now();
    log.info({ signal }, "draining; a second signal exits at once");
    void starting.then((gateway) => gateway.close()).then(() => process.exit(0));
  };
  process.on("SIGTERM", stop).on("SIGINT", stop);

  const gateway = await starting;
  void gateway.failed.then(() => process.exit(1));
  const graphs = options.graphs.map(({ name }) => name);
  const store = [options.redis && "redis", options.postgres && "postgres"].filter(Boolean).join("+") || options.data;
  // The folder is the gateway's own, and holds users' conversations.
  if (store === resolve(dirname(flags.config), DATA)) writeFileSync(resolve(store, "../.gitignore"), "*\n");
  log.info({ url: gateway.url, graphs, store, role: options.role }, "listening");
  if (options.role !== "worker") process.stderr.write(welcome(gateway, options));
  return gateway.url!;
}

function welcome({ url, consoleUrl }: Gateway, { secured, graphs }: Options): string {
  const post = (command: object) =>
    `curl ${url}/v1/commands -H 'content-type: application/json' -d '${JSON.stringify(command).replaceAll("'", "'\\''")}'`;
  const examples = ` Try:

  ${post({ type: "create", graph: graphs[0]!.name, thread_id: "demo" })}
  ${post({ type: "enqueue", thread_id: "demo", text: "Hello" })}
  curl -N '${url}/v1/threads/demo/events?after_seq=0'`;
  // Whoever has set a rule knows of them.
  const bare = graphs.some(({ rules }) => Object.keys(rules).length === 0);
  return `${consoleUrl ? `\nOpen the console at ${consoleUrl}\n` : ""}
Threadwire is at ${url}, and its socket at ${url!.replace("http", "ws")}/v1/socket.
LangGraph's clients take ${url}/langgraph as their API URL.${secured ? "" : examples}
${bare ? "\nClients see no arguments, results, state or errors until a rule shows them. To see it all, run: threadwire dev\n" : ""}
`;
}
