import { spawnSync } from "node:child_process";
import { generateKeyPairSync, randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { freePort, launch, scratchFolder, which } from "../support/programs.ts";
import { containerOf, find, FOLDERS, render } from "./manifests.ts";

const hasPrograms = ["kube-apiserver", "etcd", "kubectl", "kustomize"].every((name) => which(name));

describe.skipIf(!hasPrograms)("a real API server", () => {
  const programs = [];
  let folder;
  let access;

  const kubectl = (args, input) => spawnSync("kubectl", [...access, ...args], { input, encoding: "utf8" });

  /** The HTTPRoute is left out: this server lacks its CRD. */
  function apply(objects) {
    const items = objects.filter(({ kind }) => kind !== "HTTPRoute");
    const flags = ["--dry-run=server", "--validate=strict", "--warnings-as-errors", "--namespace=restricted"];
    return kubectl(["apply", ...flags, "-f", "-"], JSON.stringify({ apiVersion: "v1", kind: "List", items }));
  }

  beforeAll(async () => {
    folder = scratchFolder();
    const file = (name) => join(folder.path, name);
    const [etcd, peer, port] = [`http://127.0.0.1:${await freePort()}`, await freePort(), await freePort()];
    const token = randomUUID();
    const { privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
    writeFileSync(file("key.pem"), privateKey.export({ type: "sec1", format: "pem" }));
    writeFileSync(file("tokens.csv"), `${token},test,test,system:masters\n`);
    writeFileSync(file("kubeconfig"), "");
    programs.push(
      launch("etcd", [
        `--data-dir=${file("etcd")}`,
        `--listen-client-urls=${etcd}`,
        `--advertise-client-urls=${etcd}`,
        `--listen-peer-urls=http://127.0.0.1:${peer}`,
        "--unsafe-no-fsync",
      ]),
      launch("kube-apiserver", [
        `--etcd-servers=${etcd}`,
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        `--secure-port=${port}`,
        `--cert-dir=${folder.path}`,
        `--token-auth-file=${file("tokens.csv")}`,
        "--authorization-mode=RBAC",
        "--service-cluster-ip-range=10.0.0.0/24",
        "--service-account-issuer=https://localhost",
        `--service-account-key-file=${file("key.pem")}`,
        `--service-account-signing-key-file=${file("key.pem")}`,
      ]),
    );
    access = [
      `--kubeconfig=${file("kubeconfig")}`,
      `--cache-dir=${file("cache")}`,
      `--server=https://127.0.0.1:${port}`,
      `--certificate-authority=${file("apiserver.crt")}`,
      `--token=${token}`,
    ];
    await programs[1].prints(/Serving securely/);
    await vi.waitUntil(() => kubectl(["get", "--raw=/readyz"]).status === 0, { timeout: 120_000, interval: 500 });
    const metadata = { name: "restricted", labels: { "pod-security.kubernetes.io/warn": "restricted" } };
    const created = kubectl(["create", "-f", "-"], JSON.stringify({ apiVersion: "v1", kind: "Namespace", metadata }));
    if (created.status !== 0) throw new Error(created.stderr);
  }, 180_000);

  afterAll(async () => {
    await Promise.all(programs.map((program) => program.kill()));
    folder.remove();
  });

  test.each(FOLDERS)("accepts %s without a warning, under the restricted pod security standard", (name) => {
    const objects = render(name);
    const { status, stdout, stderr } = apply(objects);
    expect({ status, stderr }).toEqual({ status: 0, stderr: "" });
    expect(stdout.match(/created \(server dry run\)/g)).toHaveLength(objects.length - 1);
  });

  test.each([
    ["a misspelt field", /unknown field.*readynessProbe/, (container) => (container.readynessProbe = {})],
    ["a missing volume", /Not found: "cache"/, (container) => (container.volumeMounts[0].name = "cache")],
    ["a pod that may gain privileges", /PodSecurity/, (container) => delete container.securityContext],
  ])("refuses %s", (_, cause, damage) => {
    const deployment = find(render("base"), "Deployment");
    damage(containerOf(deployment));
    expect(apply([deployment])).toMatchObject({ status: 1, stderr: expect.stringMatching(cause) });
  });
});
