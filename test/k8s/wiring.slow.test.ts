import { cpSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { HTTPRoute } from "@kubernetes-models/gateway-api/gateway.networking.k8s.io/v1/HTTPRoute";
import { beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { ROOT, scratchFolder } from "../support/programs.ts";
import { containerOf, find, FOLDERS, hasKustomize, render } from "./manifests.ts";
import { wiringFaults } from "./wiring.ts";

describe.skipIf(!hasKustomize)("the manifests", () => {
  test.each(FOLDERS)("of %s fit together", (folder) => {
    const objects = render(folder);
    expect(objects.map(({ kind }) => kind)).toEqual(
      expect.arrayContaining(["Deployment", "Service", "HTTPRoute", "NetworkPolicy"]),
    );
    expect(wiringFaults(objects)).toEqual([]);
  });

  test("have a valid HTTPRoute", () => {
    const route = find(render("base"), "HTTPRoute");
    expect(() => new HTTPRoute(route).validate()).not.toThrow();
    route.spec.rules[0].timeouts.request = "never";
    expect(() => new HTTPRoute(route).validate()).toThrow(/timeouts/);
  });

  describe("are found out when", () => {
    let split;
    beforeAll(() => void (split = render("overlays/split")));

    test.each([
      ["Service", "selects no pods", ({ spec }) => (spec.selector["app.kubernetes.io/name"] = "other")],
      ["Service", "sends clients to workers", ({ spec }) => delete spec.selector["app.kubernetes.io/component"]],
      ["Service", "targets an unknown port", ({ spec }) => (spec.ports[0].targetPort = "web")],
      ["HTTPRoute", "exposes /metrics", ({ spec }) => (spec.rules[0].matches[0].path.value = "/")],
      ["HTTPRoute", "leads to no port that takes WebSockets", ({ spec }) => (spec.rules[0].backendRefs[0].port = 8787)],
      ["NetworkPolicy", "opens an unknown port", ({ spec }) => (spec.ingress[0].ports[0].port = 80)],
      ["Deployment", "is not scaled by one autoscaler alone", ({ spec }) => (spec.replicas = 2)],
      [
        "Deployment",
        "is killed while it drains",
        ({ spec }) => (spec.template.spec.terminationGracePeriodSeconds = 30),
      ],
      ["Deployment", "sets the unknown THREADWIRE_ROLL", (it) => containerOf(it).env.push({ name: "THREADWIRE_ROLL" })],
      [
        "Deployment",
        "has a livenessProbe on an unknown port",
        (it) => (containerOf(it).livenessProbe.httpGet.port = 80),
      ],
    ])("the %s %s", (kind, fault, damage) => {
      const objects = structuredClone(split);
      damage(find(objects, kind));
      expect(wiringFaults(objects)).toEqual([`${kind} threadwire ${fault}`]);
    });
  });
});

test.skipIf(!hasKustomize)("the operations page's overlay works", () => {
  const page = readFileSync(join(ROOT, "docs/operations.md"), "utf8");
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
