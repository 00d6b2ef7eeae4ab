import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { WebSocket } from "ws";
import { connect } from "../support/client.ts";
import { freePort, launch, ROOT, scratchFolder } from "../support/programs.ts";
import { link, write } from "./project.ts";

const page = readFileSync(join(ROOT, "docs/embedding.md"), "utf8");

const PACKAGES =
  "threadwire @langchain/core @langchain/langgraph express fastify @fastify/websocket hono @hono/node-server ws";

const GRAPH = `
  import { AIMessage } from "@langchain/core/messages";
  import { MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
  export const graph = new StateGraph(MessagesAnnotation)
    .addNode("chat", () => ({ messages: [new AIMessage("Hi")] }))
    .addEdge(START, "chat")
    .compile();`;

/** Runs the code under a heading of the page, as it stands there. */
async function startRecipe(heading) {
  const { path, remove } = scratchFolder();
  onTestFinished(remove);
  const [, code] = new RegExp(`## ${heading}\n\n\`\`\`js\n(.*?)\`\`\``, "s").exec(page);
  write(path, { "package.json": { type: "module" }, "app.js": code, "graph.js": GRAPH });
  link(path, PACKAGES.split(" "));

  const port = await freePort();
  const app = launch(process.execPath, ["app.js"], { cwd: path, env: { PORT: String(port) } });
  onTestFinished(() => app.kill());
  const url = `http://127.0.0.1:${port}`;
  const health = () =>
    fetch(`${url}/healthz`).then(
      ({ status }) => status,
      () => app.printed.stderr,
    );
  await expect.poll(health).toBe(200);
  return { app, url };
}

test.for(["Express", "Fastify", "Hono"])("the recipe for %s serves both sides, and ends cleanly", async (heading) => {
  const { app, url } = await startRecipe(heading);
  expect(await (await fetch(`${url}/hello`)).text()).toBe("Hello");
  const echo = new WebSocket(`${url.replace("http", "ws")}/echo`);
  await once(echo, "open");
  echo.send("there");
  expect(String((await once(echo, "message"))[0])).toBe("there");

  const client = await connect(url);
  const thread = await client.create("agent");
  const events = await fetch(`${url}/v1/threads/${thread.id}/events`);
  const posted = await fetch(`${url}/v1/commands`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ type: "enqueue", thread_id: thread.id, text: "Hello" }),
  });
  await thread.ended((await posted.json()).result.run_id);
  expect(thread.lines).toEqual(["user: Hello", "answer: Hi"]);

  app.signal("SIGTERM");
  expect(await client.closed).toBe(1012);
  expect(await events.text()).toContain("event: run.completed");
  expect(await app.exited).toBe(0);
});
