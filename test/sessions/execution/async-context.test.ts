import { AsyncLocalStorage } from "node:async_hooks";
import { once } from "node:events";
import { createServer } from "node:http";
import { expect, onTestFinished, test } from "vitest";
import { chain, gate } from "../../support/graphs.ts";
import { post } from "../../support/http.ts";
import { startGateway } from "../../support/pods.ts";
import { bearer, withAuth } from "../../support/tokens.ts";

/**
 * An application that handles each request in an async context that names its user. `seen` is whom the graph, or its
 * `stillValid`, found there.
 */
async function application(options?) {
  const caller = new AsyncLocalStorage();
  const server = createServer();
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());

  const { open: release, opened } = gate();
  const seen = [];
  const look = () => seen.push(caller.getStore() ?? "nobody") > 0;
  const graphs = {
    graph: chain({ work: async () => (look(), await opened, {}) }),
    checked: { graph: chain({ work: () => ({}) }), stillValid: look },
  };
  const authorize = ({ user }) => user.identity === caller.getStore();
  await startGateway(graphs, { ...withAuth, authorize, server, port: undefined, ...options });
  const emit = server.emit.bind(server);
  server.emit = (event, ...args) => caller.run(args[0]?.headers?.["x-user"], () => emit(event, ...args));
  async function send(user, command) {
    const url = `http://127.0.0.1:${server.address().port}`;
    expect(await post(url, command, { ...(await bearer(user)), "x-user": user })).toMatchObject({ ok: true });
  }
  return {
    create: (user, thread_id, graph = "graph") => send(user, { type: "create", thread_id, graph }),
    say: (user, thread_id) => send(user, { type: "enqueue", thread_id, text: "hi" }),
    seen,
    release,
  };
}

test("a run that waited on a shared thread is not in the async context of the run before it", async () => {
  const { create, say, seen, release } = await application();
  await create("alice", "shared");
  await say("alice", "shared");
  await say("bob", "shared");
  release();
  await expect.poll(() => seen).toHaveLength(2);
  expect(seen).toEqual(["nobody", "nobody"]);
});

test("nor is a run that waited for a place on the pod", async () => {
  const { create, say, seen, release } = await application({ maxRuns: 1 });
  for (const user of ["alice", "bob"]) {
    await create(user, user);
    await say(user, user);
  }
  release();
  await expect.poll(() => seen).toHaveLength(2);
  expect(seen).toEqual(["nobody", "nobody"]);
});

test("`stillValid` is not in that of the command that set off the sweep", async () => {
  const { create, say, seen } = await application();
  await create("alice", "mine", "checked");
  await say("alice", "mine");
  await expect.poll(() => seen[0]).toBeDefined();
  expect(seen[0]).toBe("nobody");
});
