import { AsyncLocalStorage } from "node:async_hooks";
import { HttpAgent, runHttpRequest, transformHttpEventStream } from "@ag-ui/client";
import type { AbstractAgent, BaseEvent, Message, RunAgentInput } from "@ag-ui/client";
import { defer, finalize, Observable } from "rxjs";
import type { ErrorBody } from "../protocol/errors.ts";
import { rejoining } from "./rejoin.ts";

type HeaderFields = Record<string, string>;
type Fetch = (url: string, init: RequestInit) => Promise<Response>;

/** A history of more characters than this is sent without the content of earlier turns. */
const LONG_HISTORY = 100_000;

export interface RunnerOptions {
  /** The gateway, such as "http://127.0.0.1:8787". */
  url: string;
  /** Credentials for each request to the gateway. `userId` is what the runtime's `identifyUser` gave, if anything. */
  headers?: (userId: string | undefined) => HeaderFields | Promise<HeaderFields>;
}

interface ThreadRequest {
  threadId: string;
  ownerId?: string;
  headers?: HeaderFields;
}

/** An `AgentRunner` for CopilotKit's runtime. It keeps nothing: threads and their runs are the gateway's. */
export class ThreadwireRunner {
  readonly #url: string;
  readonly #headers: RunnerOptions["headers"];
  readonly #caller = new AsyncLocalStorage<string | null>();

  constructor({ url, headers }: RunnerOptions) {
    this.#url = url.replace(/\/+$/, "");
    this.#headers = headers;
  }

  /** One of the gateway's graphs, for the runtime's `agents`. */
  agent(graph: string): HttpAgent {
    return new GraphAgent({ url: `${this.#url}/ag-ui/${encodeURIComponent(graph)}` });
  }

  /** Wraps the runtime's handler. The runtime passes a page's `Authorization` on for a run, but not for a stop. */
  forwarding<Result>(handler: (request: Request) => Result): (request: Request) => Result {
    return (request) => this.#caller.run(request.headers.get("authorization"), handler, request);
  }

  run({
    agent,
    input,
    ownerId,
  }: ThreadRequest & { agent: AbstractAgent; input: RunAgentInput }): Observable<BaseEvent> {
    if (agent instanceof GraphAgent) agent.fetch = this.#fetchAs({ ownerId });
    return new Observable((subscriber) => {
      agent.runAgent(input, { onEvent: ({ event }) => subscriber.next(event) }).then(
        () => subscriber.complete(),
        (error: unknown) => subscriber.error(error),
      );
      // This only closes the request. The run goes on, for the page to rejoin.
      return () => {
        agent.abortRun();
        void agent.detachActiveRun();
      };
    });
  }

  connect(request: ThreadRequest): Observable<BaseEvent> {
    const fetch = this.#fetchAs(request);
    return rejoining((run) => eventsOf(fetch, `${this.#url}/ag-ui/`, request.threadId, run));
  }

  async isRunning(request: ThreadRequest): Promise<boolean> {
    const status = await this.#status(request, "GET", `/v1/threads/${encodeURIComponent(request.threadId)}`);
    return status === "running" || status === "stopping";
  }

  /** Stops the thread's active run and drops its queued ones. */
  async stop(request: ThreadRequest): Promise<boolean> {
    const status = await this.#status(request, "POST", `/ag-ui/threads/${encodeURIComponent(request.threadId)}/stop`);
    return status === "stopping" || status === "cancelled";
  }

  /** Undefined where there is no such thread. */
  async #status(request: ThreadRequest, method: string, path: string): Promise<string | undefined> {
    const response = await this.#fetchAs(request)(this.#url + path, { method });
    const { status, error } = (await response.json()) as { status?: string; error?: ErrorBody };
    if (response.ok || error?.code === "not_found") return status;
    const fix = response.status === 401 ? " Use the runner's forwarding(), or its option headers." : "";
    throw new Error(`The gateway answered with ${response.status}: ${error?.message}${fix}`);
  }

  #fetchAs({ ownerId, headers: forwarded }: Omit<ThreadRequest, "threadId">): Fetch {
    const authorization = this.#caller.getStore();
    return async (url, init) => {
      const headers = new Headers(init.headers ?? forwarded);
      const own = { ...(authorization && { authorization }), ...(await this.#headers?.(ownerId || undefined)) };
      for (const [name, value] of Object.entries(own)) headers.set(name, value);
      return fetch(url, { ...init, headers });
    };
  }
}

/** An `HttpAgent` that follows its run through a restart of the gateway. */
class GraphAgent extends HttpAgent {
  override run(input: RunAgentInput): Observable<BaseEvent> {
    const fetch: Fetch = (url, init) => this.fetch(url, { ...init, headers: this.headers });
    return rejoining((run) =>
      run === undefined
        ? super.run({ ...input, messages: shortened(input.messages) })
        : eventsOf(fetch, this.url, input.threadId, run, this.abortController.signal),
    );
  }
}

/** `base` is any URL in the dialect's folder. */
function eventsOf(
  fetch: Fetch,
  base: string,
  thread: string,
  run?: string,
  aborted?: AbortSignal,
): Observable<BaseEvent> {
  return defer(() => {
    const url = new URL(`threads/${encodeURIComponent(thread)}/events`, base);
    if (run !== undefined) url.searchParams.set("run_id", run);
    const left = new AbortController();
    const signal = AbortSignal.any([left.signal, aborted ?? []].flat());
    return transformHttpEventStream(runHttpRequest(() => fetch(url.href, { signal }))).pipe(
      finalize(() => left.abort()),
    );
  });
}

/** The gateway has every turn that was answered, and needs only its ids. With their files, a few would pass its limit. */
function shortened(messages: Message[]): Message[] {
  if (JSON.stringify(messages).length <= LONG_HISTORY) return messages;
  const answer = messages.findLastIndex(({ role }) => role === "assistant");
  const asked = messages.findLastIndex(({ role }, index) => role === "user" && index < answer);
  return messages.map((message, index) => (index <= asked ? ({ ...message, content: "" } as Message) : message));
}
