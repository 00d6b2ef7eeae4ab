import { cpSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { echo } from "../support/graphs.ts";
import { startGateway } from "../support/pods.ts";
import { ROOT, scratchFolder } from "../support/programs.ts";
import { containerOf, find, hasKustomize, render } from "./manifests.ts";
import { unreadVariables } from "./variables.ts";
import { wiringFaults } from "./wiring.ts";

const page = readFileSync(join(ROOT, "docs/operations.md"), "utf8");
const pairs = (text, pattern) => Object.fromEntries([...text.matchAll(pattern)].map(([, name, type]) => [name, type]));

test("the operations page lists each metric, and its alerts use no others", async () => {
  const { url } = await startGateway({ graph: echo().graph });
  const served = pairs(await (await fetch(`${url}/metrics`)).text(), /^# TYPE (\w+) (\w+)/gm);
  expect(pairs(page, /^\| `(\w+)` +\| (gauge|counter|histogram)/gm)).toEqual(served);
  expect(page.match(/threadwire_\w+/g).filter((name) => !served[name.replace(/_bucket$/, "")])).toEqual([]);
});

test("the operations page names only variables that a pod reads", () => {
  expect(unreadVariables(page.match(/THREADWIRE_\w+/g))).toEqual([]);
});

test.skipIf(!hasKustomize)("the operations page's overlay works", () => {
  const { path, remove } = scratchFolder();
  onTestFinished(remove);
  cpSync(join(ROOT, "k8s"), path, { recursive: true });
  mkdirSync(join(path, "overlays/mine"));
  writeFileSync(join(path, "overlays/mine/kustomization.yaml"), /```yaml\n(.*?)```/s.exec(page)[1]);

  const objects = render(join(path, "overlays/mine"));
  expect(wiringFaults(objects)).toEqual([]);
  expect(containerOf(find(objects, "Deployment")).image).toBe("example.com/my-agent:1.0");
  expect(find(objects, "HTTPRoute").spec.hostnames).toEqual(["agent.example.com"]);
});
