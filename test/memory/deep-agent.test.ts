import { createDeepAgent, StoreBackend } from "deepagents";
import { expect, test } from "vitest";
import { strictModel } from "../support/agents.ts";
import { toolCalls } from "../support/graphs.ts";
import { startGateway } from "../support/pods.ts";
import { connectAs, withAuth } from "../support/tokens.ts";

/** It makes the call that the user spells out, and answers with the result. */
async function* relay(messages) {
  const { type, text } = messages.at(-1);
  yield type === "tool" ? text : toolCalls(JSON.parse(text));
}

test("a file that Alice's deep agent keeps in StoreBackend is hers alone", async () => {
  const graph = createDeepAgent({ model: strictModel(relay).model, backend: new StoreBackend() });
  const { url } = await startGateway({ graph }, withAuth);
  async function call(user, name, args) {
    const thread = await (await connectAs(url, user)).create("graph");
    await thread.turn(JSON.stringify({ name, args }));
    return thread.view.messages.at(-1).text;
  }
  const file_path = "/memories/me.txt";
  await call("alice", "write_file", { file_path, content: "I am diabetic." });

  expect(await call("bob", "read_file", { file_path })).toMatch(/not found/);
  expect(await call("bob", "ls", { path: "/memories/" })).not.toContain("me.txt");
  await call("bob", "write_file", { file_path, content: "I like jazz." });
  expect(await call("alice", "read_file", { file_path })).toContain("I am diabetic.");
});
