import { randomUUID } from "node:crypto";
import { Ambient } from "../../async/ambient.ts";

// LangGraph's `new Client()` with no URL takes its address and its fetch from two globals. One client often serves many
// users, and it queues calls and shares the answers of equal ones, so its fetch may run in the async context of another
// user's call. Only the address is read while the caller's own code is running. So each caller gets an address of its
// own, and the fetch goes by that.

/** Serves a request to the gateway as one run's or one request's user. Only the URL's path and query count. */
export type OwnFetch = (request: Request) => Promise<Response>;

interface Caller {
  fetch: OwnFetch;
  /** Given at its first call, as most runs make none. */
  host?: string;
}

/** No name under `.invalid` resolves, so these addresses lead nowhere on a network. */
const NOBODY = "threadwire.invalid";

/** A process may hold two copies of Threadwire, and the SDK has room for one fetch. */
const STATE = Symbol.for("threadwire:own-api");
const globals = globalThis as Record<symbol, unknown>;

const requests = new WeakMap<AbortSignal, Request>();

/** A request's signal stops following the caller's once the request is garbage. This one lives as long as its signal is used. */
export function abortableRequest(url: string | URL | Request, init?: RequestInit): Request {
  const request = new Request(url, init);
  requests.set(request.signal, request);
  return request;
}

/** Runs work in which a client that has no URL uses this fetch. Without a fetch, its calls are refused. */
export function callingGateway<Result>(fetch: OwnFetch | undefined, work: () => Result): Result {
  return provideOwnApi().run(fetch && { fetch }, work);
}

/** Sets the SDK's globals. A client reads them when it is made, so call this before the project is imported. */
export function provideOwnApi(): Ambient<Caller> {
  return (globals[STATE] ??= install()) as Ambient<Caller>;
}

function install(): Ambient<Caller> {
  const callers = new Ambient<Caller>();
  // A caller lives as long as any promise or timer that its work began, which may be longer than its run.
  const byHost = new Map<string, WeakRef<Caller>>();
  const forgotten = new FinalizationRegistry<string>((host) => byHost.delete(host));

  function address(): string {
    const caller = callers.current;
    if (caller && !caller.host) {
      caller.host = `${randomUUID()}.${NOBODY}`;
      byHost.set(caller.host, new WeakRef(caller));
      forgotten.register(caller, caller.host);
    }
    return `http://${caller?.host ?? NOBODY}/langgraph`;
  }

  // The SDK only ever turns this into text, which it does anew for each call.
  globals[Symbol.for("langgraph_api:url")] = Object.assign(new String(), { toString: address, valueOf: address });
  globals[Symbol.for("langgraph_api:fetch")] = async (url: string | URL, init?: RequestInit): Promise<Response> => {
    const request = abortableRequest(url, init);
    const caller = byHost.get(new URL(request.url).host)?.deref();
    if (caller) return caller.fetch(request);
    const message = "A client with no URL calls the gateway as the user of a run or a request, and here there is none.";
    return Response.json({ message }, { status: 401 });
  };
  return callers;
}
