import { Client } from "@langchain/langgraph-sdk";
import { Hono } from "hono";
import { expect, test } from "vitest";
import { saying } from "../dialects/langgraph/gateway.ts";
import { chain, echo } from "../support/graphs.ts";
import { startGateway } from "../support/pods.ts";
import { hasRedis } from "../support/servers/redis.ts";
import { redisOptions } from "../support/stores.ts";
import { bearer, connectAs, withAuth } from "../support/tokens.ts";

const graphs = { chat: echo().graph };
const ask = async (url, user) => fetch(url, { headers: await bearer(user) });

test("gateway.as(user) is the client as that user, with their access, and follows a run live", async () => {
  const gateway = await startGateway(graphs, { ...withAuth, basePath: "/agent" });
  const ada = gateway.as({ identity: "ada" });
  const { thread_id } = await ada.create({ graph: "chat" });
  const thread = ada.thread(thread_id);
  const leave = thread.subscribe(() => {});
  await ada.enqueue({ thread_id, text: "hi" });
  await expect.poll(() => thread.state.view?.messages.map(({ text }) => text)).toEqual(["hi", "re: hi"]);
  leave();

  expect((await (await connectAs(gateway.url, "ada")).send({ type: "list" })).threads).toMatchObject([{ thread_id }]);
  await expect(gateway.as("bob").enqueue({ thread_id, text: "hi" })).rejects.toMatchObject({ code: "not_found" });
  await expect(ada.enqueue({ thread_id, input: { secret: 1 } })).rejects.toMatchObject({ code: "bad_request" });
  expect(() => gateway.as("")).toThrow("not accepted");
});

test("a client of gateway.as ends with its gateway, and what it sends then is refused", async () => {
  const gateway = await startGateway(graphs);
  const client = gateway.as("anonymous");
  const { thread_id } = await client.create({ graph: "chat" });
  client.thread(thread_id).subscribe(() => {});
  await gateway.close();
  await expect.poll(() => client.connection.state.status).toBe("closed");
  await expect(gateway.as("anonymous").list()).rejects.toThrow("closed");
});

test("one SDK client with no URL serves each request of a custom route as that request's user", async () => {
  let client;
  const app = new Hono()
    .get("/start", async (c) => {
      const { thread_id } = await client.threads.create({ metadata: { by: c.var.auth.user.identity } });
      const chunks = [];
      for await (const { data } of client.runs.stream(thread_id, "chat", { input: saying("hi") })) chunks.push(data);
      return c.json(chunks.at(-1).messages.at(-1).content);
    })
    .get("/mine", async (c) => c.json((await client.threads.search()).map(({ metadata }) => metadata.by)));
  const { url } = await startGateway(graphs, { ...withAuth, app });
  client = new Client();

  // More at once than the client's queue lets through, so that one user's call is sent when another's ends.
  const users = Array.from({ length: 12 }, (_, index) => `user${index}`);
  const answers = (path) => Promise.all(users.map(async (user) => (await ask(url + path, user)).json()));
  expect(await answers("/start")).toEqual(users.map(() => "re: hi"));
  expect(await answers("/mine")).toEqual(users.map((user) => [user]));
});

test("on a public route, and outside any request, a client with no URL has no user and is refused", async () => {
  const search = () => new Client().threads.search().catch(({ status }) => status);
  const app = new Hono().get("/hook", async (c) => c.json(await search()));
  const { url } = await startGateway(graphs, { ...withAuth, app, publicRoutes: ["/hook"] });
  for (const path of ["/hook", "/langgraph/hook"]) expect(await (await ask(url + path, "ada")).json()).toBe(401);
  expect(await search()).toBe(401);
});

test("middleware that calls the gateway on every request is stopped, and told why", async () => {
  const app = new Hono().use(async (c, next) => {
    const refusal = await new Client().threads.search().then(
      () => undefined,
      ({ text }) => text,
    );
    return refusal ? c.text(refusal, 400) : next();
  });
  const { url } = await startGateway(graphs, { app });
  expect(await (await fetch(`${url}/v1/info`)).text()).toContain("nested 4 deep");
});

test.skipIf(!hasRedis)(
  "a graph on a worker, which serves no clients, calls the gateway as its run's user",
  async () => {
    async function count() {
      const threads = await new Client().threads.search();
      return { messages: [{ role: "assistant", content: `${threads.length} threads` }] };
    }
    const [counting, options] = [{ count: chain({ count }) }, { ...redisOptions(), ...withAuth }];
    const { url } = await startGateway(counting, { ...options, role: "gateway" });
    const worker = await startGateway(counting, { ...options, role: "worker" });
    const [ada, bob] = [await connectAs(url, "ada"), await connectAs(url, "bob")];
    const threads = [await ada.create("count"), await ada.create("count"), await bob.create("count")];
    await Promise.all(threads.map((thread) => thread.turn("hi")));

    expect(threads.map(({ lines }) => lines.at(-1))).toEqual([2, 2, 1].map((number) => `answer: ${number} threads`));
    for (const path of ["/v1/info", "/langgraph/ok"]) expect((await ask(worker.url + path, "ada")).status).toBe(404);
  },
);
