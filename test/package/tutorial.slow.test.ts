import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { browserPages, hasChromium } from "../support/browser.ts";
import { connect } from "../support/client.ts";
import { launch, ROOT, scratchFolder } from "../support/programs.ts";
import { responseEvents, startProvider } from "../support/servers/providers.ts";
import { hasRedis } from "../support/servers/redis.ts";
import { link, write } from "./project.ts";

const PORTS = { first: 8787, second: 8788, page: 5173, redis: 6379 };
const LISTENING = '"msg":"listening"';

/** The tutorial with other ports in place of its own, and a shell in an empty folder. */
function openTutorial() {
  const scratch = scratchFolder();
  onTestFinished(scratch.remove);
  const ports = {};
  let text = readFileSync(join(ROOT, "docs/tutorial.md"), "utf8");
  for (const [index, [name, port]] of Object.entries(PORTS).entries()) {
    // These lie unused for long, so they are below the range from which the system gives other tests theirs.
    ports[name] = 20_000 + (process.pid % 2000) * 4 + index;
    text = text.replaceAll(new RegExp(`\\b${port}\\b`, "g"), ports[name]);
  }
  const commands = [...text.matchAll(/^```sh\n(.*?)\n```/gms)].flatMap(([, block]) => block.split("\n"));
  const files = [...text.matchAll(/`([\w.-]+)`:\n\n```\w+\n(.*?)^```/gms)].map(([, name, code]) => [name, code]);

  function shell(command, cwd, env?) {
    // npx must find each program in the folder, and not fetch a package of that name.
    const program = launch("sh", ["-c", command], { cwd, env: { PORT: ports.first, npm_config_yes: false, ...env } });
    onTestFinished(() => program.kill());
    return program;
  }
  return { scratch, ports, commands, files: Object.fromEntries(files), shell };
}

describe.skipIf(!hasChromium || !hasRedis)("the tutorial", () => {
  const openPage = browserPages();

  test("leads from an empty folder to a page on two pods, and to a real model", { timeout: 200_000 }, async () => {
    const { scratch, ports, commands, files, shell } = openTutorial();
    const folder = join(scratch.path, "shop");
    async function start(command, ready = LISTENING, env?) {
      const program = shell(command, folder, env);
      // `dev` does not exit after a mistake.
      const [line] = await program.prints(new RegExp(`${ready}|^threadwire: .*`, "m"));
      expect(line).toBe(ready);
      return () => {
        program.signal("SIGINT");
        return program.exited;
      };
    }
    // install.slow.test.ts installs the tarball for real.
    const packagesOf = (command) => /^npm install (?:\S+\.tgz )?(.+)/.exec(command)[1].split(" ");
    const [mkdir, init, install, dev, serve, vite, redis, firstPod, secondPod, addModel, withModel, ...unrun] =
      commands;
    const { version } = JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8"));
    expect(unrun).toEqual([]);
    expect(install).toContain(`/threadwire-${version}.tgz `);

    expect(await shell(`${mkdir} && ${init}`, scratch.path).exited).toBe(0);
    link(folder, ["threadwire", ...packagesOf(install)]);
    const { "threadwire.config.ts": rules, ...withoutRules } = files;
    write(folder, withoutRules);

    const gateway = `http://127.0.0.1:${ports.first}`;
    let stop = await start(dev);
    const tried = await (await connect(gateway)).create("shop");
    const run_id = await tried.say("Refund order 7");
    const [approval] = await tried.paused(run_id);
    await tried.send("resume", { run_id, answers: { [approval.id]: { decisions: [{ type: "approve" }] } } });
    await tried.ended(run_id);
    expect(JSON.stringify(tried.events)).toMatch(/card\W+4242/);
    await stop();

    write(folder, { "threadwire.config.ts": rules });
    [stop] = await Promise.all([start(serve), start(vite, "ready in")]);
    const site = `http://localhost:${ports.page}/`;
    const page = await openPage(site);
    const shows = (tab, words) => tab.getByText(words).last().waitFor();
    const press = (tab, name) => tab.getByRole("button", { name }).click();
    async function send(text) {
      await page.getByLabel("Message").fill(text);
      await press(page, "Send");
    }
    await send("Hello");
    await shows(page, "I am a");
    await page.reload();
    await shows(page, "Ask me to refund order 7.");
    // A run that waits for an approval stays active however slow this machine is.
    await send("Refund order 8");
    await shows(page, "Refund order 8?");
    await send("Refund order 9");
    await shows(page, "Queued: Refund order 9");
    await press(page, "Stop");
    await shows(page, "Refund order 9?");
    await press(page, "Reject");
    await shows(page, "Nothing was paid.");
    await stop();

    await start(redis, "Ready to accept connections");
    [stop] = await Promise.all([start(firstPod), start(secondPod)]);
    await page.goto(site);
    await page.waitForURL(/thread=/);
    const other = await openPage(`${page.url()}&pod=${ports.second}`);
    await send("Refund order 7");
    for (const tab of [page, other]) await shows(tab, "Refund order 7?");
    await stop();
    await shows(page, "Connection: reconnecting");
    await press(other, "Approve");
    await shows(other, "The money is on its way.");
    stop = await start(firstPod);
    await shows(page, "The money is on its way.");
    await shows(page, "refund: £128 paid back");
    await stop();

    const provider = await startProvider(() => responseEvents({ text: ["Good ", "morning."] }));
    link(folder, packagesOf(addModel));
    await start(withModel, LISTENING, { OPENAI_API_BASE: provider.url, OPENAI_BASE_URL: provider.url });
    await page.goto(site);
    await send("Hello");
    await shows(page, "Good morning.");
    expect(provider.requests[0].headers.authorization).toBe("Bearer your-key");
    expect([...page.errors, ...other.errors]).toEqual([]);
  });
});
