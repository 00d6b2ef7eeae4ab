import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { echo } from "../support/graphs.ts";
import { startGateway } from "../support/pods.ts";
import { ROOT } from "../support/programs.ts";
import { unreadVariables } from "./variables.ts";

const page = ["operations", "monitoring"].map((name) => readFileSync(join(ROOT, `docs/${name}.md`), "utf8")).join("\n");
const pairs = (text, pattern) => Object.fromEntries([...text.matchAll(pattern)].map(([, name, type]) => [name, type]));

test("the docs list each metric, and the alerts use no others", async () => {
  const { url } = await startGateway({ graph: echo().graph });
  const served = pairs(await (await fetch(`${url}/metrics`)).text(), /^# TYPE (\w+) (\w+)/gm);
  expect(pairs(page, /^\| `(\w+)` +\| (gauge|counter|histogram)/gm)).toEqual(served);
  const rules = readFileSync(join(ROOT, "k8s/alerts.yaml"), "utf8");
  expect(page.match(/(?<=`)Threadwire\w+/g)).toEqual(rules.match(/(?<=alert: )\w+/g));
  expect((page + rules).match(/threadwire_\w+/g).filter((name) => !served[name.replace(/_bucket$/, "")])).toEqual([]);
});

test("the pages on operations name only variables that a pod reads", () => {
  expect(unreadVariables(page.match(/THREADWIRE_\w+/g))).toEqual([]);
});
