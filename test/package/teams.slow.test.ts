import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { freePort, launch, ROOT, scratchFolder } from "../support/programs.ts";
import { link, write } from "./project.ts";

const filesIn = (page) =>
  Object.fromEntries([...page.matchAll(/`([\w.-]+)`:\n\n```\w+\n(.*?)^```/gms)].map(([, name, code]) => [name, code]));
const commandsIn = (page) => [...page.matchAll(/^```sh\n(.*?)\n```/gms)].flatMap(([, block]) => block.split("\n"));
const packagesOf = (command) => /^npm install (?:\S+\.tgz )?(.+)/.exec(command)[1].split(" ");

test(
  "the guide for teams builds its product on the tutorial's, and prints what it says",
  { timeout: 120_000 },
  async () => {
    const PORT = String(await freePort());
    const [tutorial, guide] = ["tutorial", "teams"].map((name) =>
      readFileSync(join(ROOT, `docs/${name}.md`), "utf8").replaceAll("8787", PORT),
    );
    const { path: cwd, remove } = scratchFolder();
    onTestFinished(remove);
    const [install, exportSecret, serve, tryIt, ...unrun] = commandsIn(guide);
    expect(unrun).toEqual([]);
    const firstInstall = commandsIn(tutorial).find((command) => command.startsWith("npm install"));
    link(cwd, ["threadwire", ...packagesOf(firstInstall), ...packagesOf(install)]);
    const { "langgraph.json": manifest } = filesIn(tutorial);
    write(cwd, { "package.json": { type: "module" }, "langgraph.json": manifest, ...filesIn(guide) });

    const secret = launch("sh", ["-c", `${exportSecret} && printf %s "$THREADWIRE_JWT_SECRET"`]);
    await secret.exited;
    function shell(command) {
      // npx must find each program in the folder, and not fetch a package of that name.
      const env = { PORT, THREADWIRE_JWT_SECRET: secret.printed.stdout, npm_config_yes: "false" };
      const program = launch("sh", ["-c", command], { cwd, env });
      onTestFinished(() => program.kill());
      return program;
    }
    await shell(serve).prints(/"msg":"listening"/);
    const { exited, printed } = shell(tryIt);

    expect([await exited, printed.stderr]).toEqual([0, ""]);
    expect(printed.stdout).toBe(/^```text\n(.*?)^```/ms.exec(guide)[1]);
  },
);
