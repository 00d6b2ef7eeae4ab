import { setImmediate as nextTurn } from "node:timers/promises";
import { Hono } from "hono";
import * as z from "zod/mini";
import { ProtocolError, type ErrorCode } from "../../../protocol/errors.ts";
import { fieldsSchema, type Fields } from "../../../protocol/view.ts";
import type { DialectChannel, DialectEnv, DialectHost, FrameHandler, Wire } from "../../dialect.ts";
import { parse } from "../../refusals.ts";
import { maybe, NotOffered, refuseFields, updateSchema } from "../request.ts";
import { answer, submit } from "../runs/submission.ts";
import { filterSchema, ThreadStream } from "./thread-stream.ts";
import { openThread } from "../threads/routes.ts";

// The commands of `@langchain/protocol`, and the two transports that carry them.

const SUBSCRIBE = "subscription.subscribe";
const SUBSCRIPTIONS = 100;

const ERRORS: Partial<Record<ErrorCode, string>> = {
  unauthenticated: "permission_denied",
  forbidden: "permission_denied",
  unavailable: "unknown_error",
  internal: "unknown_error",
};

const commandSchema = z.object({ method: z.string(), params: z._default(fieldsSchema, {}) });
const responseSchema = z.object({ interrupt_id: z.string(), response: z.optional(z.unknown()) });
const respondSchema = z.object({ update: maybe(updateSchema), responses: maybe(z.array(responseSchema)) });

async function execute(host: DialectHost, channel: DialectChannel, thread: string, command: Fields): Promise<Fields> {
  const { method, params } = parse(commandSchema, command);
  if (method === "run.start") {
    // With no strategy, the hook has stopped waiting for the run that it had.
    const multitask_strategy = params.multitaskStrategy ?? params.multitask_strategy ?? "interrupt";
    const { run_id } = await submit(channel, host, thread, { ...params, multitask_strategy });
    return { run_id };
  }
  if (method !== "input.respond") throw new NotOffered(`the command "${method.slice(0, 200)}"`);
  refuseFields(params, ["goto"]);
  const { update, responses = [parse(responseSchema, params)] } = parse(respondSchema, params);
  const answers = Object.fromEntries(responses.map(({ interrupt_id, response }) => [interrupt_id, response ?? null]));
  await answer(channel, await channel.view(thread), answers, { update });
  return {};
}

function failure(host: DialectHost, id: unknown, thrown: unknown): Fields {
  if (thrown instanceof NotOffered) return { type: "error", id, error: "not_supported", message: thrown.message };
  const { code, message, details } = host.refusal(thrown).error;
  return { type: "error", id, error: ERRORS[code] ?? "invalid_argument", message, code, details };
}

export function commandRoutes(host: DialectHost): Hono<DialectEnv> {
  return new Hono<DialectEnv>()
    .post("/threads/:thread/commands", async (c) => {
      const { id = null, ...command } = await host.body(c);
      try {
        return c.json({
          type: "success",
          id,
          result: await execute(host, c.var.channel, c.req.param("thread"), command),
        });
      } catch (error) {
        // The client sends a request again after a 429 or a 503.
        if (error instanceof ProtocolError && ["rate_limited", "unavailable"].includes(error.code)) throw error;
        return c.json(failure(host, id, error));
      }
    })
    .post("/threads/:thread/stream/events", async (c) => {
      const filter = parse(filterSchema, await host.body(c));
      const view = await openThread(c.var.channel, c.req.param("thread"));
      const { wire, response } = host.stream(c);
      const stream = new ThreadStream(view, (events) => wire.write(events.map((text) => `data: ${text}\n\n`).join("")));
      stream.subscribe("", filter, view.seq);
      stream.endReplays();
      void stream.follow(c.var.channel, wire, ending(host, wire));
      return response;
    });
}

/** The protocol has no event for a lost thread. The client reconnects, and is then told why. */
function ending(host: DialectHost, wire: Wire): (error: unknown) => void {
  return (error) => {
    host.refusal(error);
    wire.end();
  };
}

export function threadSocket(host: DialectHost, thread: string, wire: Wire, channel: DialectChannel): FrameHandler {
  let stream: ThreadStream | undefined;
  let subscribed = 0;
  let previous = Promise.resolve();
  /** For each frame that waits its turn, whether it subscribes. */
  const waiting: boolean[] = [];

  async function subscribe(params: unknown): Promise<Fields> {
    const filter = parse(filterSchema, params);
    const subscription_id = String(++subscribed);
    if (stream) {
      if (stream.filters.size >= SUBSCRIPTIONS)
        throw new ProtocolError("limit", `A socket may have ${SUBSCRIPTIONS} subscriptions.`);
      stream.subscribe(subscription_id, filter, (await channel.view(thread)).seq);
      return { subscription_id };
    }
    const view = await openThread(channel, thread);
    stream = new ThreadStream(view, (events) => events.forEach((text) => wire.write(text)));
    stream.subscribe(subscription_id, filter, view.seq);
    await stream.follow(channel, wire, ending(host, wire));
    return { subscription_id };
  }

  async function handle(command: Fields): Promise<Fields> {
    if (command.method === SUBSCRIBE) return subscribe(command.params);
    if (command.method !== "subscription.unsubscribe") return execute(host, channel, thread, command);
    stream?.filters.delete(parse(z.object({ subscription_id: z.string() }), command.params).subscription_id);
    return {};
  }

  return (frame) => {
    waiting.push("fields" in frame && frame.fields.method === SUBSCRIBE);
    return (previous = previous.then(async () => {
      const { id } = frame;
      const reply = await ("fields" in frame ? handle(frame.fields) : Promise.reject(frame.refusal)).then(
        (result) => ({ type: "success", id, result }),
        (error: unknown) => failure(host, id, error),
      );
      // A client that reconnects sends all its subscriptions at once. This lets in those that have arrived.
      if (waiting.shift()) await nextTurn();
      if (!waiting[0]) stream?.endReplays();
      wire.write(JSON.stringify(reply));
    }));
  };
}
