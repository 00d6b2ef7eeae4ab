import { once } from "node:events";
import { connect, createServer } from "node:net";
import { onTestFinished } from "vitest";

/** A TCP proxy from one loopback port to another, which breaks connections on demand. It ends with the test. */
export async function startProxy(target) {
  const links = new Set();
  let state = "open";
  let losing;

  const server = createServer({ noDelay: true }, (client) => {
    if (state === "down") return void client.on("error", () => {}).resetAndDestroy();
    const upstream = connect({ host: "127.0.0.1", port: target, noDelay: true });
    const link = { silent: state === "silent", cut: () => [client, upstream].forEach((socket) => socket.destroy()) };
    links.add(link);
    client.on("data", (bytes) => {
      if (link.silent) return;
      if (losing?.pattern.test(bytes.toString())) [link.lost, losing] = [losing.resolve, undefined];
      upstream.write(bytes);
    });
    upstream.on("data", (bytes) => {
      if (link.lost) link.cut();
      else if (!link.silent) client.write(bytes);
    });
    upstream.on("error", () => {}).on("close", () => link.silent || client.end());
    client
      .on("error", () => {})
      .on("close", () => {
        links.delete(link);
        upstream.end();
        link.lost?.();
      });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const cut = () => links.forEach((link) => link.cut());
  onTestFinished(() => {
    server.close();
    cut();
  });

  const { port } = server.address();
  return {
    port,
    url: `redis://127.0.0.1:${port}`,
    /** Closes every connection. New ones work. */
    cut,
    /** Closes every connection, and each new one until `restore`. */
    down() {
      state = "down";
      cut();
    },
    /** Connections stay open and never carry a byte again. So do new ones, until `restore`. */
    silence() {
      state = "silent";
      for (const link of links) link.silent = true;
    },
    restore() {
      state = "open";
    },
    /** Closes every connection, and leads new ones to another port, as a managed service does in a failover. */
    moveTo(next) {
      target = next;
      cut();
    },
    /** Lets the next request that matches through, and closes its connection in place of the reply. Resolves then. */
    loseReply: (pattern) => new Promise((resolve) => (losing = { pattern, resolve })),
  };
}
