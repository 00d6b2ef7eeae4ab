import { once } from "node:events";
import { request } from "node:http";
import { expect, test } from "vitest";
import { connect } from "../../support/client.ts";
import { chain, echo, gate } from "../../support/graphs.ts";
import { listen, post } from "../../support/http.ts";
import { startGateway, threadOf } from "../../support/pods.ts";
import { onBothStores } from "../../support/stores.ts";
import { bearer, connectAs, tokenFor, withAuth } from "../../support/tokens.ts";

const graphs = { chat: echo().graph };
const past = (limit, code = "limit") => ({ code, message: expect.stringContaining(limit), details: { limit } });

test("a message with a photo in it is ordinary", async () => {
  const thread = await threadOf(echo().graph);
  const content = [
    { type: "text", text: "What is this?" },
    { type: "image_url", image_url: { url: `data:image/jpeg;base64,${"A".repeat(8_000_000)}` } },
  ];
  const { run_id } = await thread.send("enqueue", { input: { messages: [{ role: "user", content }] } });
  await thread.ended(run_id);

  expect(thread.lines).toEqual(["user: What is this?", "answer: re: What is this?"]);
  expect((await (await connect(thread.url)).follow(thread.id, { after_seq: 0 })).view).toEqual(thread.view);
});

test("frame_bytes", async () => {
  const { url } = await startGateway(graphs, { limits: { frame_bytes: 1000 } });
  const command = JSON.stringify({ type: "ping", padding: "x".repeat(1000) });
  const client = await connect(url);
  client.socket.send(command);
  const chunked = await fetch(`${url}/v1/commands`, {
    method: "POST",
    body: new Blob([command]).stream(),
    duplex: "half",
  });

  expect(await client.closed).toBe(1009);
  expect(await post(url, command)).toMatchObject({ status: 413, error: past("frame_bytes") });
  expect((await chunked.json()).error).toMatchObject(past("frame_bytes"));
});

test("hello_bytes and hello_ms", async () => {
  const [patient, hasty] = await Promise.all([
    startGateway(graphs, withAuth),
    startGateway(graphs, { ...withAuth, limits: { hello_ms: 50 } }),
  ]);
  const [loud, silent] = await Promise.all([connect(patient.url), connect(hasty.url)]);
  // Never finished, so only counting what arrives can catch it.
  loud.socket.send("x".repeat(70_000), { fin: false });

  expect([await loud.closed, await silent.closed]).toEqual([1009, 4408]);
});

test.each([
  ["json_depth", `${"[".repeat(65)}${"]".repeat(65)}`],
  ["json_depth", "[".repeat(2_000_000)],
  ["json_values", `[${"{},".repeat(2_000_000)}{}]`],
])("%s, case %#", async (limit, value) => {
  const client = await connect((await startGateway(graphs)).url);
  client.socket.send(`{"id": "a", "type": "list", "metadata": {"x": ${value}}}`);
  client.socket.send(`{"type": "list", "metadata": {"x": ${value}}, "id": 2}`);

  for (const wanted of ["a", 2])
    expect((await client.frame(({ id }) => id === wanted)).error).toMatchObject(past(limit));
});

test("brackets and quotes inside text do not count as JSON", async () => {
  const thread = await threadOf(echo().graph, { limits: { json_values: 20 } });
  for (const text of ["[{,".repeat(100), `\\"${'[{,"'.repeat(100)}\\`])
    expect((await thread.turn(text)).type).toBe("run.completed");
});

test("commands_per_second holds for a principal across its sockets and requests, and flooding closes", async () => {
  const { url } = await startGateway(graphs, { ...withAuth, limits: { commands_per_second: 1, command_burst: 20 } });
  const [ann, bob] = await Promise.all([connectAs(url, "ann"), connectAs(url, "bob")]);

  const replies = await Promise.all(Array.from({ length: 35 }, () => ann.reply({ type: "ping" })));
  expect(replies.slice(0, 19).every(({ ok }) => ok)).toBe(true);
  expect(replies.findLast(({ ok }) => !ok).error).toMatchObject(past("commands_per_second", "rate_limited"));
  expect(replies.findLast(({ ok }) => !ok).error.details.retry_after_ms).toBeGreaterThan(0);
  for (let sent = 0; sent < 100; sent++) ann.socket.send("{}");

  expect(await ann.closed).toBe(4429);
  const refusal = await post(url, { type: "ping" }, await bearer("ann"));
  expect([refusal.status, Number(refusal.headers.get("retry-after")) > 0]).toEqual([429, true]);
  await expect(connectAs(url, "ann")).rejects.toThrow(/429/);
  expect(await bob.send({ type: "ping" })).toEqual({});
});

test("bytes_per_second", async () => {
  const { url } = await startGateway(graphs, { ...withAuth, limits: { frame_bytes: 1000, bytes_per_second: 1 } });
  const send = async () => post(url, { type: "list", metadata: { x: "x".repeat(900) } }, await bearer("ann"));

  for (let sent = 0; sent < 3; sent++) expect((await send()).status).toBe(200);
  expect((await send()).error).toMatchObject(past("bytes_per_second", "rate_limited"));
});

test("sent_bytes_per_second holds back one principal's events, and loses none", async () => {
  const { url } = await startGateway(graphs, { ...withAuth, limits: { sent_bytes_per_second: 100_000 } });
  const [ann, bob] = await Promise.all([connectAs(url, "ann"), connectAs(url, "bob")]);
  const [greedy, modest] = await Promise.all([ann.create("chat"), bob.create("chat")]);
  const tabs = await Promise.all([1, 2].map(async () => (await connectAs(url, "ann")).follow(greedy.id)));

  const run = await greedy.say("x".repeat(20_000));
  for (const tab of [greedy, ...tabs]) await tab.ended(run);
  for (const tab of tabs) expect(tab.view).toEqual(greedy.view);

  // Its first events alone are minutes' worth.
  const large = await greedy.say("x".repeat(5_000_000));
  await expect.poll(async () => (await ann.send({ type: "list" })).threads[0].status).toBe("idle");
  expect((await modest.turn("hi")).type).toBe("run.completed");
  expect(greedy.events.filter(({ run_id }) => run_id === large).map(({ type }) => type)).not.toContain("run.completed");
});

test("connections counts a principal's sockets and event streams", async () => {
  const { url } = await startGateway(graphs, { ...withAuth, limits: { connections: 2 } });
  const thread = await (await connectAs(url, "ann")).create("chat");
  const follow = async () => listen(`${url}/v1/threads/${thread.id}/events`, await bearer("ann"));
  const stream = await follow();

  expect(await (await connectAs(url, "ann")).closed).toBe(4429);
  expect(await (await connect(url)).refused({ type: "hello", token: await tokenFor("ann") })).toMatchObject(
    past("connections"),
  );
  expect((await (await follow()).response.json()).error).toMatchObject(past("connections"));
  expect(await (await connectAs(url, "bob")).send({ type: "ping" })).toEqual({});
  stream.close();
  await expect.poll(async () => (await follow()).response.status).toBe(200);
});

test("subscriptions", async () => {
  const thread = await threadOf(echo().graph, { limits: { subscriptions: 1 } });
  const { thread_id } = await thread.client.send({ type: "create", graph: "graph" });

  expect(await thread.client.refused({ type: "subscribe", thread_id })).toMatchObject(past("subscriptions"));
  expect(await thread.send("subscribe")).toEqual({ seq: 1 });
  await thread.send("unsubscribe");
  expect(await thread.client.send({ type: "subscribe", thread_id })).toEqual({ seq: 1 });
});

test("queue_length and metadata_bytes", async () => {
  const thread = await threadOf(echo().graph, { limits: { queue_length: 1 } });
  await thread.say("hang");
  await thread.say("waits");

  expect(await thread.refused("enqueue", { text: "too many" })).toMatchObject(past("queue_length"));
  expect(await thread.refused("update", { metadata: { x: "x".repeat(20_000) } })).toMatchObject(past("metadata_bytes"));
});

test("event_bytes leaves the data out, says so, and lets the run go on", async () => {
  const graph = chain({ write: (_, { writer }) => writer({ name: "image", data: "x".repeat(2000) }) });
  const thread = await threadOf(graph, { limits: { event_bytes: 1000 } });

  expect((await thread.turn("hi")).type).toBe("run.completed");
  expect(thread.view.messages[1]).toMatchObject({ kind: "custom", name: "image", data: null });
  expect((await thread.event("error")).payload).toEqual({
    code: "limit",
    message: expect.stringContaining("event_bytes"),
  });
});

onBothStores("active_runs", ({ options }) => {
  test("counts a principal's busy threads, and no others", async () => {
    const { url } = await startGateway(graphs, { ...options(), ...withAuth, limits: { active_runs: 2 } });
    const [ann, bob] = await Promise.all([connectAs(url, "ann"), connectAs(url, "bob")]);
    const threads = await Promise.all([1, 2, 3, 4].map(() => ann.create("chat")));
    for (const thread of threads) await thread.turn("quick");
    await threads[3].refused("enqueue", { text: "" });

    const replies = await Promise.all(
      threads.map(({ id }) => ann.reply({ type: "enqueue", thread_id: id, text: "hang" })),
    );
    const accepted = threads.filter((_, index) => replies[index].ok);
    const [refused] = threads.filter((_, index) => !replies[index].ok);

    expect(accepted).toHaveLength(2);
    expect(replies.find(({ ok }) => !ok).error).toMatchObject(past("active_runs"));
    expect((await (await bob.create("chat")).turn("hi")).type).toBe("run.completed");
    await accepted[0].say("queues behind its own thread");
    await accepted[1].turn("next", { on_busy: "interrupt" });
    expect((await refused.turn("now there is room")).type).toBe("run.completed");
  });
});

test("commands that are sent along with hello count against the principal", async () => {
  const { open, opened } = gate();
  const authenticate = ({ headers }) => headers.has("authorization") && opened.then(() => "ann");
  const { url } = await startGateway(graphs, { authenticate, limits: { commands_per_second: 1, command_burst: 50 } });
  const clients = await Promise.all([1, 2, 3, 4].map(() => connect(url)));
  const replies = clients.flatMap((client) => {
    client.socket._socket.cork();
    client.socket.send('{"type": "hello", "token": "t"}');
    const sent = Array.from({ length: 40 }, () => Promise.race([client.reply({ type: "list" }), client.closed]));
    // It is refused at once, which shows that all before it has been read.
    client.socket.send('{"id": "last"}');
    client.socket._socket.uncork();
    return sent;
  });
  await Promise.all(clients.map((client) => client.frame(({ id }) => id === "last")));
  open();

  expect((await Promise.all(replies)).filter(({ ok }) => ok).length).toBeLessThan(100);
});

test("hello is no way round the wait after a flood", async () => {
  const { url } = await startGateway(graphs, { ...withAuth, limits: { commands_per_second: 1, command_burst: 5 } });
  const [flooding, next] = await Promise.all([connectAs(url, "ann"), connect(url)]);
  const token = await tokenFor("ann");
  for (let sent = 0; sent < 100; sent++) flooding.socket.send("{}");
  await flooding.closed;

  expect(await next.refused({ type: "hello", token })).toMatchObject(past("commands_per_second", "rate_limited"));
  expect(await next.closed).toBe(4429);
});

test("bytes_per_second holds for bodies that begin together", async () => {
  const { url } = await startGateway(graphs, { ...withAuth, limits: { frame_bytes: 1000, bytes_per_second: 1 } });
  const headers = { ...(await bearer("ann")), "content-type": "application/json" };
  const requests = Array.from({ length: 8 }, () => request(`${url}/v1/commands`, { method: "POST", headers }));
  const statuses = requests.map(async (each) => (await once(each, "response"))[0].resume().statusCode);
  await Promise.all(requests.map((each) => new Promise((sent) => each.write(" ", sent))));
  await post(url, { type: "ping" }, headers);
  for (const each of requests) each.end(`${" ".repeat(900)}{"type": "ping"}`);

  expect((await Promise.all(statuses)).sort((a, b) => a - b)).toEqual([200, 200, 200, 429, 429, 429, 429, 429]);
});

test("a limit that is given as undefined keeps its default", async () => {
  const client = await connect((await startGateway(graphs, { limits: { connections: undefined } })).url);

  expect((await client.send({ type: "hello" })).limits.connections).toBe(100);
});
