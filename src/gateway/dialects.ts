import { RESPONSE_ALREADY_SENT } from "@hono/node-server/utils/response";
import { Hono } from "hono";
import { agUiDialect } from "../dialects/ag-ui/dialect.ts";
import { aiSdkDialect } from "../dialects/ai-sdk/dialect.ts";
import type { Dialect, DialectChannel, DialectEnv, DialectHost, ThreadFrame, Wire } from "../dialects/dialect.ts";
import { langgraphDialect } from "../dialects/langgraph/dialect.ts";
import { Recent, RecentThreads } from "../dialects/recent.ts";
import type { Fields } from "../protocol/view.ts";
import { parseDialectCommand, rememberedFor } from "../sessions/commands/dialect.ts";
import { digest } from "../sessions/digest.ts";
import { runDetails, valuesAfter } from "../sessions/queries/run-details.ts";
import type { ThreadCommand } from "../sessions/sessions.ts";
import type { Draft } from "../sessions/state/draft.ts";
import type { Channel } from "./channel.ts";
import { EventStream, type EventStreams } from "./http/event-stream.ts";
import { readBody } from "./http/requests.ts";
import type { Outlet } from "./outlet.ts";
import { httpStatus, refusalFor } from "./replies.ts";
import { lendAssistants, lendCrons, lendMemory } from "./resources/lend.ts";
import { servesMemory } from "./resources/memory.ts";
import type { Services } from "./services.ts";
import type { Endpoint } from "./socket/sockets.ts";

const LARGE_WRITE = 64 * 1024;

/** A channel as a dialect gets it. */
export class LentChannel implements DialectChannel {
  readonly channel: Channel;
  recent: Recent | undefined;

  constructor(channel: Channel) {
    this.channel = channel;
  }

  get graphs(): string[] {
    return this.channel.served.graphs;
  }

  isOpen(graph: string): boolean {
    return this.channel.served.open.includes(graph);
  }

  get authored(): boolean {
    return this.channel.principal.authored === true;
  }

  get assistants(): DialectChannel["assistants"] {
    return lendAssistants(this.channel);
  }

  get crons(): DialectChannel["crons"] {
    return lendCrons(this.channel);
  }

  get memory(): DialectChannel["memory"] {
    return lendMemory(this.channel);
  }

  readonly command = (async (type: ThreadCommand["type"], params: Fields) =>
    this.channel.execute(parseDialectCommand(type, params))) as DialectChannel["command"];

  readonly view: DialectChannel["view"] = async (thread_id) => this.channel.view(checkedId(thread_id));

  readonly keepAll: DialectChannel["keepAll"] = () => this.channel.answer.keepAll();
  readonly repeat: DialectChannel["repeat"] = (value) => this.channel.answer.read(() => Promise.resolve(value));

  readonly states: DialectChannel["states"] = async (thread_id, query) =>
    this.channel.states(checkedId(thread_id), query);

  readonly copy: DialectChannel["copy"] = async (thread_id, to) => {
    const [source, target] = [checkedId(thread_id), checkedId(to)];
    await this.channel.use("copy", ({ sessions }, principal, inTurn) =>
      sessions.copy(principal, source, target, inTurn),
    );
  };

  readonly runDetails: DialectChannel["runDetails"] = (thread, run) =>
    this.#query(thread, (draft) => runDetails(draft, run));

  readonly valuesAfter: DialectChannel["valuesAfter"] = (thread, run) =>
    this.#query(thread, (draft) => valuesAfter(draft, run));

  readonly remembered: DialectChannel["remembered"] = (thread) =>
    this.#query(thread, (draft) => rememberedFor(draft, this.channel.principal));

  readonly ending: DialectChannel["ending"] = async (thread_id, run_id) =>
    this.channel.ending(checkedId(thread_id), run_id);

  readonly subscribe: DialectChannel["subscribe"] = async (params, receiver) =>
    this.channel.subscribe(parseDialectCommand("subscribe", params), {
      send: (delivery) => receiver.receive(delivery.parsed as readonly ThreadFrame[]),
      get full() {
        return receiver.full;
      },
      drained: () => receiver.drained(),
    });

  readonly unsubscribe: DialectChannel["unsubscribe"] = (target) => this.channel.unsubscribe(target);

  #query<Value>(thread: string, read: (draft: Draft) => Promise<Value>): Promise<Value> {
    return this.channel.use("view", ({ sessions }, principal, inTurn) =>
      sessions.query(principal, checkedId(thread), inTurn, read),
    );
  }
}

function checkedId(thread_id: string): string {
  return parseDialectCommand("subscribe", { thread_id }).thread_id;
}

export function createDialects(services: Services, streams: EventStreams): Dialect[] {
  const host: DialectHost = {
    servesMemory: servesMemory(services.options),
    graphs: services.options.graphs.map(({ name }) => name),
    terms: (graph) => services.sessions.termsOf(graph),
    async body(c) {
      const body = await readBody(services, (c.var.channel as LentChannel).channel, c.env.incoming);
      if (body && "refusal" in body) throw body.refusal;
      return body?.fields ?? {};
    },
    stream(c, headers, cutShort) {
      const stream = new EventStream((c.var.channel as LentChannel).channel, c.env.outgoing);
      if (cutShort) stream.last = cutShort;
      streams.begin(stream, headers);
      const wire = wireOn(stream.outlet, (c.var.channel as LentChannel).channel, {
        write: (text) => stream.write(text),
        end: () => stream.end(""),
      });
      return { wire, response: RESPONSE_ALREADY_SENT };
    },
    answer(c, headers, unanswered) {
      const stream = new EventStream((c.var.channel as LentChannel).channel, c.env.outgoing);
      stream.filler = "\n";
      stream.last = () => JSON.stringify(unanswered);
      streams.begin(stream, { ...headers, "Content-Type": "application/json" });
      const send = (body: object) => stream.end(JSON.stringify(body));
      return { send, response: RESPONSE_ALREADY_SENT };
    },
    refusal(thrown) {
      const error = refusalFor(thrown, services, {});
      return { error, status: httpStatus(error) };
    },
  };
  const threads = new RecentThreads();
  return [langgraphDialect(host), aiSdkDialect(host), agUiDialect(host)].map((dialect) => {
    const routes = new Hono<DialectEnv>().use((c, next) => {
      const lent = c.var.channel as LentChannel;
      const { id, claims } = lent.channel.principal;
      lent.recent = new Recent(threads, () => digest([id, claims]));
      return next();
    });
    return { ...dialect, routes: routes.route("/", dialect.routes) };
  });
}

export function dialectEndpoint(services: Services, dialects: Dialect[], path: string): Endpoint | undefined {
  const dialect = dialects.find(({ prefix }) => path.startsWith(`${prefix}/`));
  const serve = dialect?.socket?.(path.slice(dialect.prefix.length));
  if (!serve) return undefined;
  return {
    hello: false,
    speak(socket) {
      const wire = wireOn(socket.outlet, socket.channel, {
        write: (text) => socket.send(text),
        end: () => socket.outlet.afterSending(() => socket.close(1000, "")),
      });
      const handle = serve(wire, new LentChannel(socket.channel));
      return {
        receive(frame) {
          handle(frame).catch((error: unknown) => refusalFor(error, services, { connection_id: socket.channel.id }));
          return "fields" in frame;
        },
      };
    },
  };
}

/** A dialect may turn one small event into the whole conversation, so what is large is charged as if it had been read. */
function wireOn(
  outlet: Outlet,
  channel: Channel,
  { write, end }: { write: (text: string) => void; end: () => void },
): Wire {
  let owes = false;
  return {
    write(text) {
      if (text.length > LARGE_WRITE) {
        channel.allowance.reads.charge(text.length);
        owes = channel.allowance.reads.inDebt;
      }
      write(text);
    },
    end,
    get full() {
      return owes || outlet.full;
    },
    async drained() {
      if (owes) await channel.allowance.reads.paid();
      owes = false;
      await outlet.drained();
    },
  };
}
