import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";

/**
 * The world outside the pods, which no fault reaches. It takes the pods' webhooks, and the graph reports to it what its
 * tool has done, and which calls its model has finished.
 */
export async function startReceiver() {
  const calls = new Map();
  const effects = [];
  const finished = new Map();
  const routes = {
    "/webhook"({ type, data }, headers) {
      const ofThread = calls.get(data.thread_id) ?? new Map();
      calls.set(data.thread_id, ofThread.set(headers["webhook-id"], `${type} ${data.run_id}`));
    },
    "/effect": (effect) => effects.push(effect),
    "/call": ({ thread_id }) => finished.set(thread_id, (finished.get(thread_id) ?? 0) + 1),
  };
  const server = createServer((request, response) => {
    const take = (body) => {
      routes[request.url](JSON.parse(body), request.headers);
      response.end();
    };
    text(request).then(take, () => {});
  });
  // A process that wakes from a long freeze would use a connection that has been closed meanwhile, and its graph would fail.
  server.keepAliveTimeout = 0;
  await once(server.listen(0, "127.0.0.1"), "listening");
  const url = `http://127.0.0.1:${server.address().port}`;
  return {
    url,
    webhook: { url: `${url}/webhook`, secret: `whsec_${randomBytes(24).toString("base64")}` },
    /** A thread's webhooks, each once, however often it came. */
    callsOf: (thread_id) => [...(calls.get(thread_id)?.values() ?? [])],
    /** One entry for each time that the tool ran in a thread. */
    effectsOf: (thread_id) => effects.filter((effect) => effect.thread_id === thread_id),
    /** How many calls the model has finished in a thread. */
    finishedIn: (thread_id) => finished.get(thread_id) ?? 0,
    stop: () => server.close().closeAllConnections(),
  };
}
