import { once } from "node:events";
import { request } from "node:http";
import { createInterface } from "node:readline";
import { json } from "node:stream/consumers";

/** Its default is ten runs at once. Idle workers poll, so more of them also start a run sooner. */
export async function langgraphApi(rig, { workers = 250 } = {}) {
  const server = await rig.server("servers/langgraph-api.js", {
    env: { LOG_LEVEL: "error", LANGSMITH_TRACING: "false", WORKERS: String(workers), DATA_FOLDER: rig.folder() },
    node: ["--import", "tsx"],
  });

  async function post(path, body = {}) {
    const sent = request(server.url + path, { method: "POST", headers: { "content-type": "application/json" } });
    const [response] = await once(sent.end(JSON.stringify(body)), "response");
    if (response.statusCode >= 300) throw new Error(`langgraph-api answered ${path} with ${response.statusCode}.`);
    return response;
  }

  return {
    processes: [server],

    async chat(onText) {
      const { thread_id } = await json(await post("/threads"));
      let response;
      return {
        async run(script) {
          const input = { messages: [{ role: "user", content: JSON.stringify(script) }] };
          // Of its modes that carry tokens, this one sends the least.
          const body = { assistant_id: "chat", input, stream_mode: ["messages-tuple"] };
          response = await post(`/threads/${thread_id}/runs/stream`, body);
          let event;
          for await (const line of createInterface(response)) {
            if (line.startsWith("event: ")) event = line.slice(7);
            else if (event === "messages" && line.startsWith("data: ")) onText(JSON.parse(line.slice(6))[0].content);
          }
        },
        cancel: async () => (await post(`${response.headers["content-location"]}/cancel`)).resume(),
        close() {},
      };
    },
  };
}
