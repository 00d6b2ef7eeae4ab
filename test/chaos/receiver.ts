import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";

/** Takes the pods' webhooks. `callsOf` gives a thread's, each once, however often it came. */
export async function startReceiver() {
  const threads = new Map();
  const server = createServer((request, response) => {
    const take = (body) => {
      const { type, data } = JSON.parse(body);
      const calls = threads.get(data.thread_id) ?? new Map();
      threads.set(data.thread_id, calls.set(request.headers["webhook-id"], `${type} ${data.run_id}`));
      response.end();
    };
    text(request).then(take, () => {});
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    webhook: {
      url: `http://127.0.0.1:${server.address().port}`,
      secret: `whsec_${randomBytes(24).toString("base64")}`,
    },
    callsOf: (thread_id) => [...(threads.get(thread_id)?.values() ?? [])],
    stop: () => server.close().closeAllConnections(),
  };
}
