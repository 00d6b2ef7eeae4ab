import { AIMessage } from "@langchain/core/messages";
import { expect, onTestFinished, test } from "vitest";
import { agent } from "../../examples/support/agent.ts";
import { held } from "../client/support.ts";
import { connect } from "../support/client.ts";
import { agents, cast, toolNamed } from "../support/agents.ts";
import { chain, gate } from "../support/graphs.ts";
import { team } from "../support/subagents.ts";
import { CLI, startGateway } from "../support/pods.ts";
import { freePort, launch, which } from "../support/programs.ts";
import { startProxy } from "../support/servers/proxy.ts";
import { tokenFor, withAuth } from "../support/tokens.ts";

function started(program) {
  onTestFinished(() => program.kill());
  return Object.assign(program, { type: (keys) => program.child.stdin.write(keys) });
}

const threadwire = (url, ...args) =>
  started(launch(process.execPath, [CLI, ...args], { env: { THREADWIRE_URL: url } }));

async function piped(url, lines, ...args) {
  const chat = threadwire(url, "chat", ...args);
  chat.child.stdin.end(lines.join("\n"));
  return { code: await chat.exited, ...chat.printed };
}

test("piped lines are a conversation, with edits and branches, and text stays text", async () => {
  const { url } = await startGateway({ chat: held().graph });
  const { code, stdout } = await piped(url, ["one\u001b]0;title\u0007", "/edit two", "/switch 1"]);
  expect(stdout.split("\n").filter(Boolean)).toEqual([
    "> one]0;title",
    "re: one]0;title",
    "The thread goes on from an earlier point.",
    "Branch 2 / 2",
    "> two",
    "re: two",
    "The thread goes on from an earlier point.",
    "Branch 1 / 2",
    "> one]0;title",
    "re: one]0;title",
  ]);
  expect(code).toBe(0);
  expect(await piped(url, ["fail"])).toMatchObject({ code: 1, stdout: expect.stringContaining("Failed: ") });
});

test("a new thread has no title, so a list shows its first words", async () => {
  const { url } = await startGateway({ chat: held().graph });
  await piped(url, ["one"]);
  const { threads } = await (await connect(url)).send({ type: "list" });
  expect(threads.map(({ title, preview }) => title || preview)).toEqual(["one"]);
});

test("what sub-agents say is set apart from the answer", async () => {
  const { url } = await startGateway({ team: { graph: team().graph, subagents: true } });
  const { stdout } = await piped(url, ["ann(bob(quick))"]);
  expect(stdout.split("\n").filter((line) => line && !line.endsWith("running"))).toEqual([
    "> ann(bob(quick))",
    "| | bob: [quick] ok",
    "| | bob: bob did quick",
    "| ann: [task] ok",
    "| ann: ann did bob(quick)",
    "[task] ok",
    "boss is done",
  ]);
});

test("a call that was cut short is of unknown outcome", async () => {
  const { url } = await startGateway({ agent: agents.createAgent(cast()) });
  const thread = await (await connect(url)).create("agent");
  const run_id = await thread.say("call:stuck");
  const tail = threadwire(url, "tail", thread.id);
  await tail.prints(/\[stuck\] running/);
  await thread.send("cancel", { run_id });
  await tail.prints(/Stopped/);
  expect(tail.printed.stdout).toContain(
    "[stuck] outcome unknown: it was cut short, and may or may not have taken effect",
  );
});

test("/steer tells a running agent", async () => {
  const { open, opened } = gate();
  const { url } = await startGateway({
    graph: agents.createAgent({ ...cast(), tools: [toolNamed("slow", () => opened)] }),
  });
  const thread = await (await connect(url)).create("graph");
  const run = await thread.say("call:slow");
  await thread.say("queued");
  const chat = threadwire(url, "chat", "--thread", thread.id);
  chat.child.stdin.end("/steer\n/steer only 2026");
  await chat.prints(/Steering: queued.*Steering: only 2026/s);
  open("found");
  expect(await chat.exited).toBe(0);
  expect(chat.printed.stdout).toMatch(/\[slow] ok\n\n> queued\n\n> only 2026\nre: only 2026\n$/);
  expect(thread.view.run.run_id).toBe(run);
});

test("an approval is answered with yes or no", async () => {
  const { url } = await startGateway({ agent });
  const { stdout } = await piped(url, ["Refund it", "no, too much", "Refund it", "yes"]);
  expect(stdout).toMatch(/Run refund {"order_id".*"too much".*was not approved.*\[refund\] ok.*I have refunded/s);
});

test("a piped line that queues behind an approval lets the next line answer it", async () => {
  const { url } = await startGateway({ agent });
  const input = JSON.stringify({ messages: [{ role: "user", content: "Hello" }] });
  const { code, stdout } = await piped(url, ["Refund it", `/input ${input}`, "yes"]);
  expect(stdout).toMatch(/Queued: Hello.*I have refunded.*I can help with orders/s);
  expect(code).toBe(0);
});

test("a piped line whose run is taken out of the queue is not waited for", async () => {
  const { graph, finish } = held();
  const { url } = await startGateway({ graph });
  const thread = await (await connect(url)).create("graph");
  await thread.say("wait");
  const chat = piped(url, ["dropped"], "--thread", thread.id);
  await thread.until(({ status, queue }) => status === "running" && queue.length === 1);
  await thread.send("clear");
  finish();
  expect(await chat).toMatchObject({ code: 0, stdout: expect.stringContaining("and the rest") });
});

test("an edit in a long thread prints the new branch, and nothing from long before", async () => {
  const notes = Array.from({ length: 120 }, (_, at) => new AIMessage(`note ${at}`));
  const graph = chain({
    write: ({ messages }) => ({ messages: messages.length === 1 ? notes : [new AIMessage("ok")] }),
  });
  const { url } = await startGateway({ graph });
  const thread = await (await connect(url)).create("graph");
  await thread.turn("start");
  await thread.turn("one");
  const { stdout } = await piped(url, ["/edit two"], "--thread", thread.id);
  expect(stdout.split("> one\nok\n")[1]).toBe("The thread goes on from an earlier point.\nBranch 2 / 2\n\n> two\nok\n");
});

// The flags are those of util-linux's script, which gives the program a terminal.
function inTerminal(url, thread) {
  const env = { NODE: process.execPath, CLI, THREAD: thread.id, THREADWIRE_URL: url, SHELL: "/bin/sh", TERM: "xterm" };
  return started(launch("script", ["-qec", 'exec "$NODE" "$CLI" chat --thread "$THREAD"', "/dev/null"], { env }));
}
const noTerminal = process.platform !== "linux" || !which("script");

test.skipIf(noTerminal)("leaving during an outage says which lines may not have arrived", async () => {
  const { url } = await startGateway({ graph: held().graph });
  const proxy = await startProxy(Number(new URL(url).port));
  const chat = inTerminal(`http://127.0.0.1:${proxy.port}`, await (await connect(url)).create("graph"));
  await chat.prints(/> /);
  proxy.down();
  await chat.prints(/connection is lost/);
  chat.type("precious\r\u0004");
  expect(await chat.exited).toBe(1);
  expect(chat.printed.stdout).toContain("The gateway has not confirmed: precious");
});

test.skipIf(noTerminal)("in a terminal, Ctrl-C stops and Ctrl-D leaves", async () => {
  const { graph, finish } = held();
  const { url } = await startGateway({ graph });
  const thread = await (await connect(url)).create("graph");
  const chat = inTerminal(url, thread);
  await chat.prints(/> /);
  chat.type("wait\r");
  await chat.prints(/so far/);
  chat.type("\u0003");
  await chat.prints(/Stopped\./);

  chat.type("wait\r");
  await chat.prints(/Stopped\..*so far/s);
  chat.type("last\r\u0004");
  expect(await chat.exited).toBe(0);
  expect(chat.printed.stdout).toContain(`The run goes on. To come back: threadwire chat --thread ${thread.id}`);
  finish();
  await thread.until(({ status, messages }) => status === "idle" && messages.length === 6);
  expect(thread.lines.filter((line) => line.startsWith("answer"))).toEqual([
    "answer (partial): so far ",
    "answer: so far and the rest",
    "answer: re: last",
  ]);
});

test("no id that the gateway makes looks like a flag", async () => {
  const { url } = await startGateway({ graph: held().graph });
  const client = await connect(url);
  for (const key of [undefined, ...Array.from({ length: 20 }, (_, index) => `key-${index}`)])
    expect((await client.send({ type: "create", graph: "graph", key })).thread_id).toMatch(/^[a-z]/);
});

test("tail prints a thread and follows it, and leaving stops nothing", async () => {
  const { graph, finish } = held();
  const { url } = await startGateway({ graph });
  const thread = await (await connect(url)).create("graph");
  await thread.turn("one");
  const [tail, json] = [threadwire(url, "tail", thread.id), threadwire(url, "tail", thread.id, "--json")];
  await Promise.all([tail.prints(/re: one/), json.prints(/snapshot/)]);
  const run = await thread.say("wait");
  await tail.prints(/so far/);
  tail.signal("SIGINT");
  expect(await tail.exited).toBe(0);
  expect(tail.printed.stdout).toBe("\n> one\nre: one\n\n> wait\nso far \n");
  finish();
  expect((await thread.ended(run)).type).toBe("run.completed");

  await json.prints(/run\.completed/);
  await thread.send("delete");
  expect(await json.exited).toBe(1);
  expect(json.printed.stderr).toContain("no longer exists");
  const [snapshot, ...events] = json.printed.stdout
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  expect(events.filter(({ run_id }) => run_id)).toEqual(
    thread.events.filter(({ run_id, seq }) => run_id && seq > snapshot.view.seq),
  );
});

test("what goes wrong is named", async () => {
  const { url } = await startGateway({ chat: held().graph }, withAuth);
  const token = ["--token", await tokenFor("ann")];
  const nobody = `http://127.0.0.1:${await freePort()}`;
  const failures = await Promise.all([
    piped(nobody, []),
    piped(url, []),
    piped(url, [], "nope", ...token),
    piped(url, [], "--thread", "nope", ...token),
  ]);
  expect(failures).toMatchObject(
    [/No gateway answers at .*ECONNREFUSED/, /--token/, /graph.*nope/, /thread.*nope/i].map((words) => ({
      code: 1,
      stderr: expect.stringMatching(words),
    })),
  );
});

test("a command that lacks its argument says what it takes", async () => {
  const { url } = await startGateway({ chat: held().graph });
  const failures = await Promise.all([piped(url, ["/input {topic}"]), piped(url, ["one", "/edit"])]);
  expect(failures).toMatchObject([
    { code: 1, stderr: expect.stringContaining('/input takes a JSON object, such as {"topic": "bees"}.') },
    { code: 1, stderr: expect.stringContaining("/edit takes the new text.") },
  ]);
});

test("tail --json escapes every control character, and loses none", async () => {
  const { url } = await startGateway({ graph: held().graph });
  const thread = await (await connect(url)).create("graph");
  const text = "a\u009b2J\u007f\u001b[2J";
  await thread.turn(text);
  const json = threadwire(url, "tail", thread.id, "--json");
  await json.prints(/\n/);
  expect(json.printed.stdout.trim()).not.toMatch(/\p{Cc}/u);
  expect(JSON.parse(json.printed.stdout).view.messages[0].text).toBe(text);
});
