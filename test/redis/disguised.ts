import { once } from "node:events";
import { connect as connectTcp, createServer } from "node:net";
import { onTestFinished } from "vitest";

/** A proxy that makes a Redis on loopback behave as a managed service does, by rewriting what passes. */
export async function disguised(port, { request = (text) => text, reply = (text) => text }) {
  const server = createServer((client) => {
    const redis = connectTcp(port, "127.0.0.1");
    for (const [from, to, rewrite] of [
      [client, redis, request],
      [redis, client, reply],
    ]) {
      from.on("data", (bytes) => to.write(rewrite(bytes.toString("latin1")), "latin1"));
      from.on("error", () => {}).on("close", () => to.destroy());
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  return `redis://127.0.0.1:${server.address().port}`;
}
