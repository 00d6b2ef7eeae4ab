import { writeFileSync } from "node:fs";
import { dirname, resolve } from "node:path";
import type { Gateway } from "../../gateway/gateway.ts";
import type { Options } from "../../gateway/options.ts";
import { guardProcess } from "../../telemetry/stray-errors.ts";
import type { Flags } from "./flags.ts";
import { DATA, openProject, type Opening } from "./open.ts";

/** Serves the project, and gives its URL. */
export async function serve(flags: Flags, opening: Opening = {}): Promise<string> {
  let gatewayCode: Promise<typeof import("../../gateway/gateway.ts")> | undefined;
  const loadGateway = () => (gatewayCode ??= import("../../gateway/gateway.ts"));
  const { options, log, pools } = await openProject(flags, { ...opening, meanwhile: loadGateway });
  const { openGateway } = await loadGateway();

  // Signals are heard from now on, as a gateway can claim runs before it listens.
  const starting = openGateway(options, log, pools);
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
