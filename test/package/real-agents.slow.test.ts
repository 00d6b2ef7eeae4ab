import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { sqliteFile } from "../pods/project.ts";
import { connect } from "../support/client.ts";
import { listening, redisFlags } from "../support/pods.ts";
import { launch, ROOT, scratchFolder } from "../support/programs.ts";
import { callDelta, completion, startProvider } from "../support/servers/providers.ts";
import { hasRedis } from "../support/servers/redis.ts";
import { redisOptions } from "../support/stores.ts";
import { connectAs, SECRET } from "../support/tokens.ts";
import { write } from "./project.ts";

const LONG = { timeout: 240_000 };
const scratch = scratchFolder();
const project = join(scratch.path, "project");
const readJson = (file) => JSON.parse(readFileSync(join(ROOT, file), "utf8"));

async function npm(cwd, ...args) {
  const env = { npm_config_prefer_offline: "true", npm_config_audit: "false" };
  const { exited, printed } = launch("npm", args, { cwd, env });
  if ((await exited) !== 0) throw new Error(`npm ${args.join(" ")} failed:\n${printed.stderr}`);
}

/** Packs the build that the other tests use, and installs it in a project that has both agents. */
beforeAll(async () => {
  const manifest = readJson("package.json");
  const packed = join(scratch.path, "packed");
  for (const [folder] of manifest.files.map((pattern) => pattern.split("/*")))
    cpSync(join(ROOT, folder), join(packed, folder), { recursive: true });
  write(packed, { "package.json": { ...manifest, scripts: {} } });
  await npm(packed, "pack");

  cpSync(join(ROOT, "examples"), project, { recursive: true, filter: (path) => !path.endsWith(".threadwire") });
  cpSync(join(ROOT, "test/fixtures/memory-agent"), join(project, "memory-agent"), { recursive: true });
  const examples = readJson("k8s/examples.package.json");
  // These versions are in npm's cache already.
  for (const name of Object.keys(examples.dependencies))
    examples.dependencies[name] = readJson(`node_modules/${name}/package.json`).version;
  write(project, { "package.json": examples });
  await npm(project, "install", join(packed, `threadwire-${manifest.version}.tgz`));
}, 600_000);
afterAll(scratch.remove, 120_000);

function serve(folder, flags, env?) {
  const command = [join(project, "node_modules/.bin/threadwire"), "serve", "--port", "0", ...flags];
  return listening(launch(process.execPath, command, { cwd: join(project, folder), env }));
}

test.skipIf(!hasRedis)("a memory agent remembers each user across threads, two pods and a restart", LONG, async () => {
  const provider = await startProvider(({ messages }) => {
    const { role, content } = messages.at(-1);
    if (role === "tool") return completion("Noted.");
    if (content.endsWith("?")) return completion(messages[0].content.split("Memories:\n")[1] || "Nothing.");
    return completion(callDelta(0, JSON.stringify({ content, context: "a chat" }), "saveMemory"));
  });
  write(project, { "memory-agent/.env": `OPENAI_API_KEY=a-key\nOPENAI_BASE_URL=${provider.url}/v1\n` });
  const flags = redisFlags(redisOptions());
  const unset = { OPENAI_API_KEY: undefined, OPENAI_BASE_URL: undefined };
  const start = () => serve("memory-agent", flags, { ...unset, THREADWIRE_JWT_SECRET: SECRET });
  async function ask({ url, printed }, user, text) {
    const thread = await (await connectAs(url, user)).create("agent");
    expect((await thread.turn(text)).type, printed.stdout).toBe("run.completed");
    return thread.view.messages.at(-1).text;
  }

  const [one, two] = await Promise.all([start(), start()]);
  await ask(one, "ada", "My dog is called Fido.");
  await ask(two, "ada", "I live in Oban.");
  const known = "My dog is called Fido.\nI live in Oban.";
  for (const pod of [one, two]) expect(await ask(pod, "ada", "What do you know?")).toBe(known);
  await Promise.all([one.kill(), two.kill()]);
  const restarted = await start();
  expect(await ask(restarted, "ada", "What do you know?")).toBe(known);
  expect(await ask(restarted, "grace", "What do you know?")).toBe("Nothing.");
});

test("the planner is stopped inside a sub-agent, goes on, and survives kill -9", LONG, async () => {
  const flags = ["--data", sqliteFile().data];
  const pod = await serve("planner", flags);
  const client = await connect(pod.url);
  await (await client.create("planner")).turn("I am vegetarian.");
  const thread = await client.create("planner");
  const scoutSpeaks = (run) => thread.event("text.start", run, ({ parent_id }) => parent_id !== undefined);
  const tasksOf = ({ messages }, run) => messages.filter(({ name, run_id }) => name === "task" && run_id === run);

  const stopped = await thread.say("Plan a weekend in Porto");
  await scoutSpeaks(stopped);
  await thread.send("cancel", { run_id: stopped });
  expect((await thread.ended(stopped)).type).toBe("run.cancelled");
  expect(tasksOf(thread.view, stopped).map(({ status }) => status)).toEqual(["cancelled", "cancelled"]);

  const killed = await thread.say("Go on");
  await scoutSpeaks(killed);
  await pod.kill();
  expect(thread.view.status).toBe("running");

  const restarted = await connect((await serve("planner", flags)).url);
  const again = await restarted.follow(thread.id, { after_seq: 0 });
  expect((await again.ended(killed)).type).toBe("run.completed");
  const { messages, values } = again.view;
  const tasks = tasksOf(again.view, killed);
  expect(tasks.map(({ status }) => status)).toEqual(["ok", "ok"]);
  const inside = ({ id }) => messages.filter(({ parent_id }) => parent_id === id).map(({ name, kind }) => name ?? kind);
  expect(tasks.map(inside)).toEqual(Array(2).fill(["find_places", "write_file", "text"]));
  expect(messages.at(-1).text).toMatch(/Porto.*I am vegetarian/);
  expect(values.todos.map(({ status }) => status)).toEqual(Array(3).fill("completed"));
  expect(values.files["/plan.md"].content).toContain("Green Table");
});
