import * as z from "zod/mini";
import type { Goto, RunConfig } from "../../../protocol/commands.ts";
import { isFields } from "../../../protocol/parse.ts";
import { fieldsSchema, type Fields } from "../../../protocol/view.ts";
import type { DialectChannel, DialectHost } from "../../dialect.ts";
import { parse } from "../../refusals.ts";
import { isEmpty, maybe, onlyOpen, refuseFields, updateSchema } from "../request.ts";
import { graphNamed, withAssistant } from "../run-assistant.ts";
import { checkModesOf, recordedFor, SUBGRAPHS } from "./modes.ts";

const END = "__end__";

const address = { checkpoint_id: maybe(z.string()), checkpoint_ns: maybe(z.string()) };
const nodes = maybe(z.union([z.literal("*"), z.array(z.string())], 'expected a list of nodes or "*"'));
// `RemoteGraph` calls a `Send`'s input `args`.
const target = z.union([z.string(), z.looseObject({ node: z.string() })], "expected a node or a Send");

const requestSchema = z.object({
  assistant_id: z.string(),
  input: maybe(fieldsSchema),
  command: maybe(
    z.object({
      resume: z.optional(z.unknown()),
      update: maybe(updateSchema),
      goto: maybe(z.union([target, z.array(target)], "expected a node, a Send or a list of them")),
    }),
  ),
  context: maybe(fieldsSchema),
  metadata: maybe(fieldsSchema),
  config: maybe(
    z.object({
      configurable: maybe(z.looseObject({ ...address, confirm: maybe(z.boolean()) })),
      recursion_limit: maybe(z.int().check(z.gte(1))),
      tags: maybe(z.array(z.string())),
    }),
  ),
  checkpoint: maybe(z.object(address)),
  checkpoint_id: address.checkpoint_id,
  webhook: maybe(z.string()),
  interrupt_before: nodes,
  interrupt_after: nodes,
  multitask_strategy: maybe(z.enum(["enqueue", "reject", "interrupt", "rollback"])),
  after_seconds: maybe(z.number().check(z.gte(0))),
  if_not_exists: maybe(z.enum(["create", "reject"])),
});

/** How the caller is to get the run's output. One that runs in the background may be joined later. */
export interface Delivery {
  how: "stream" | "wait" | "background";
  /** The stream modes that the request names. Without any, it streams `values`. */
  modes: string[];
}

export function withDefault(modes: string[]): string[] {
  return modes.some((mode) => mode !== SUBGRAPHS) ? modes : ["values", ...modes];
}

export type RunRequest = Awaited<ReturnType<typeof readRunRequest>>;

/** What a request for a run asks, in the gateway's terms. It refuses what the graph does not offer, and changes nothing. */
export async function readRunRequest(
  channel: DialectChannel,
  host: DialectHost,
  sent: Fields,
  { how, modes }: Delivery,
) {
  const { body, defaults, saved } = await withAssistant(channel, sent);
  const request = parse(requestSchema, body);
  const { checkpoint_id, checkpoint_ns, confirm, thread_id: _, ...given } = request.config?.configurable ?? {};
  // Keys that begin so are the server's own, such as the SDK's choice of a format for the stream.
  const configurable = Object.fromEntries(Object.entries(given).filter(([key]) => !key.startsWith("__")));
  refuseFields({ checkpoint_ns, ...request.checkpoint }, ["checkpoint_ns"]);
  const graph = graphNamed(host.graphs, request.assistant_id);
  const open = channel.isOpen(graph);

  const { metadata, interrupt_before, interrupt_after, command = {} } = request;
  const goto: Goto = [command.goto ?? []]
    .flat()
    .map((each) => (isFields(each) ? { node: each.node, input: each.input ?? each.args } : each));
  const update = isEmpty(command.update) ? undefined : command.update;
  const ends = goto.length > 0 && goto.every((each) => each === END);
  if (!open) {
    const asked = { interrupt_before, interrupt_after, "command.update": update, "command.goto": !ends && goto };
    const [field] = Object.keys(filled(asked));
    if (field) throw onlyOpen(`"${field}"`, graph);
  }
  if (how !== "background") checkModesOf(channel, graph, modes);
  const records = how !== "wait" && open;
  const stream_mode = records ? recordedFor(withDefault(modes)) : [];
  const stream_subgraphs = records && modes.includes(SUBGRAPHS);
  const ofOpen = { tags: request.config?.tags, interrupt_before, interrupt_after, stream_mode, stream_subgraphs };
  // `RemoteGraph` and some pages send a limit with every run, and most runs need far fewer steps than either allows.
  const terms = host.terms(graph);
  const recursion_limit = terms.allowedLimit(request.config?.recursion_limit);
  const context = open ? request.context : { ...defaults, ...configurable, ...request.context };
  // `@ag-ui/langgraph` sends the page's tools with every run, whatever fields the graph has.
  const { tools: _tools, ...withoutTools } = request.input ?? {};
  const input = request.input && !terms.takes("tools") ? withoutTools : request.input;
  const commands = update !== undefined || goto.length > 0;
  return {
    graph,
    open,
    saved,
    /** As on LangGraph's server, a command takes the input's place. */
    input: commands ? undefined : input,
    resume: commands ? (command.resume ?? undefined) : command.resume,
    update,
    goto,
    /** It only asks the graph to end. */
    ends,
    checkpoint: request.checkpoint?.checkpoint_id ?? request.checkpoint_id ?? checkpoint_id,
    context: isEmpty(context) ? undefined : context,
    remember: open ? { fields: configurable, defaults } : undefined,
    /** Whether the request has any context of its own, beside its assistant's. */
    bringsContext: !isEmpty(configurable) || !isEmpty(request.context),
    modes: how === "wait" ? undefined : modes,
    config: filled({ recursion_limit, metadata, ...(open && ofOpen) }) as RunConfig,
    confirm,
    webhook: request.webhook || undefined,
    strategy: request.multitask_strategy ?? "enqueue",
    afterMs: Math.round((request.after_seconds ?? 0) * 1000),
    mustExist: request.if_not_exists === "reject",
  };
}

function filled(fields: Fields): Fields {
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => !isEmpty(value)));
}
