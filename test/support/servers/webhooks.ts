import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { Webhook } from "standardwebhooks";
import { expect, onTestFinished } from "vitest";

/**
 * A receiver on loopback. It keeps each try whose signature the reference library accepts. `answer` gives a status, or
 * nothing to leave the request hanging.
 */
export async function startReceiver(answer = async () => 204) {
  const secret = `whsec_${randomBytes(32).toString("base64")}`;
  const server = createServer((request, response) => {
    const take = async (body) => {
      const call = { id: request.headers["webhook-id"], ...new Webhook(secret).verify(body, request.headers) };
      receiver.tries.push(call);
      const status = await receiver.answer(call, response);
      if (status) response.writeHead(status).end();
      if (status < 300) receiver.taken.push(call);
    };
    text(request).then(take, () => {});
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  const url = `http://127.0.0.1:${server.address().port}/hook?token=private`;
  const receiver = {
    url,
    answer,
    webhook: { url, secret },
    tries: [],
    taken: [],
    tried: (count) => expect.poll(() => receiver.tries.length).toBeGreaterThanOrEqual(count),
    /** Resolves with the run's call of that type, once it has been answered with success. */
    async took(type, run) {
      const find = () => receiver.taken.find((call) => call.type === type && call.data.run_id === run);
      await expect.poll(find).toBeDefined();
      return find();
    },
  };
  return receiver;
}
