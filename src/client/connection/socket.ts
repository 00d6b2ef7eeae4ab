import type { Transport, TransportEvents } from "./transport.ts";

export async function socketClass(): Promise<typeof WebSocket> {
  // Node 20 has none of its own. For a browser, bundlers resolve "ws" to an empty stub.
  return globalThis.WebSocket ?? ((await import("ws")).default as unknown as typeof WebSocket);
}

export function socketTransport(Socket: typeof WebSocket, base: string, events: TransportEvents): Transport {
  const socket = new Socket(`${base.replace(/^http/, "ws")}/v1/socket`, "threadwire.v1");
  const early: string[] = [];
  let cause: string | undefined;
  socket.addEventListener("open", () => early.splice(0).forEach((text) => socket.send(text)));
  socket.addEventListener("message", ({ data }) => events.frame(String(data)));
  socket.addEventListener("error", (event) => (cause = (event as ErrorEvent).message));
  socket.addEventListener("close", ({ code, reason }) =>
    events.lost(reason || cause || `The socket closed (${code}).`),
  );
  return {
    send(id, command) {
      const text = JSON.stringify({ id, ...command });
      if (socket.readyState === Socket.CONNECTING) early.push(text);
      else socket.send(text);
    },
    backlog: () => socket.bufferedAmount,
    close: () => socket.close(),
  };
}
