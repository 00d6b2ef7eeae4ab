import { execFileSync } from "node:child_process";
import { resolve } from "node:path";
import { parseAllDocuments } from "yaml";
import { ROOT, which } from "../support/programs.ts";

export const hasKustomize = which("kustomize") !== undefined;
export const FOLDERS = ["base", "overlays/trial", "overlays/split", "overlays/postgres"];

export function render(folder) {
  const yaml = execFileSync("kustomize", ["build", resolve(ROOT, "k8s", folder)], { encoding: "utf8" });
  return parseAllDocuments(yaml).map((document) => document.toJS());
}

export function find(objects, kind, name = "threadwire") {
  return objects.find((object) => object.kind === kind && object.metadata.name === name);
}

export function containerOf(workload) {
  return workload.spec.template.spec.containers[0];
}

/** Kubernetes leaves a reference to an unknown variable as it is. */
export function expand(text, env) {
  return text.replace(/\$\((\w+)\)/g, (reference, name) => env[name] ?? reference);
}

/** The variables that a kubelet would give the container, from the Secret "threadwire" and the Services around it. */
export function environmentOf(workload, objects, secret) {
  const { envFrom = [], env: entries } = containerOf(workload);
  const services = workload.spec.template.spec.enableServiceLinks === false ? [] : objects;
  const env = {};
  for (const { metadata, spec } of services.filter(({ kind }) => kind === "Service"))
    env[`${metadata.name.toUpperCase().replaceAll("-", "_")}_PORT`] = `tcp://127.0.0.1:${spec.ports[0].port}`;
  if (envFrom.some(({ secretRef }) => secretRef.name === "threadwire")) Object.assign(env, secret);
  for (const { name, value, valueFrom } of entries) {
    const reference = valueFrom?.secretKeyRef;
    if (reference && (reference.name !== "threadwire" || !secret[reference.key]))
      throw new Error(`The Secret has no ${reference.key}.`);
    env[name] = reference ? secret[reference.key] : expand(value, env);
  }
  return env;
}

/** Whether the HTTPRoute passes the path on. A rule without matches passes every path. */
export function routes(route, path) {
  return route.spec.rules
    .flatMap((rule) => rule.matches ?? [{ path: { type: "PathPrefix", value: "/" } }])
    .some(({ path: { type, value } }) =>
      type === "PathPrefix" ? `${path}/`.startsWith(value.replace(/\/?$/, "/")) : path === value,
    );
}
