import { once } from "node:events";
import { connect, createServer } from "node:net";

/**
 * Puts a server on loopback at a distance. The returned URL reaches the same server, and each round trip through it
 * takes at least `roundTripMs` longer.
 */
export async function atDistance(serverUrl, roundTripMs) {
  const url = new URL(serverUrl);
  const target = Number(url.port);
  const sockets = new Set();
  const server = createServer({ noDelay: true }, (client) => {
    const upstream = connect({ host: "127.0.0.1", port: target, noDelay: true });
    // Node fires the timers of one duration in the order in which they were set, so the bytes keep their order.
    const later = (work) => setTimeout(() => work(), roundTripMs);
    client.on("data", (bytes) => later(() => upstream.write(bytes))).on("close", () => later(() => upstream.end()));
    upstream.on("close", () => client.end()).pipe(client);
    for (const socket of [client, upstream])
      sockets.add(socket.on("error", () => {}).on("close", () => sockets.delete(socket)));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  url.port = server.address().port;
  return {
    url: url.href,
    stop() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}
