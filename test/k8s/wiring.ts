import { containerOf, find, routes } from "./manifests.ts";
import { unreadVariables } from "./variables.ts";

const SECONDS_TO_CLOSE_SOCKETS = 10;

const selects = (labels, workload) =>
  Object.entries(labels).every(([key, value]) => workload.spec.template.metadata.labels[key] === value);
const hasPort = (workload, port) =>
  containerOf(workload).ports.some(({ name, containerPort }) => port === name || port === containerPort);
const variable = (workload, name) => containerOf(workload).env.find((entry) => entry.name === name)?.value;

const RULES = {
  *Deployment(deployment, { workloads, objects }) {
    const { spec, metadata } = deployment.spec.template;
    const container = containerOf(deployment);
    const port = variable(deployment, "THREADWIRE_PORT");
    if (workloads.filter((each) => selects(deployment.spec.selector.matchLabels, each)).length !== 1)
      yield "does not select its own pods alone";
    for (const name of unreadVariables(container.env.map((entry) => entry.name))) yield `sets the unknown ${name}`;
    if (variable(deployment, "THREADWIRE_HOST") !== "0.0.0.0") yield "listens where no probe reaches";
    if (container.ports[0].containerPort !== Number(port)) yield "listens on a port that it does not declare";
    if (metadata.annotations["prometheus.io/port"] !== port) yield "is scraped on the wrong port";
    for (const probe of ["startupProbe", "livenessProbe", "readinessProbe"])
      if (!hasPort(deployment, container[probe].httpGet.port)) yield `has a ${probe} on an unknown port`;
    const sleep = container.lifecycle?.preStop.sleep.seconds ?? 0;
    const drain = variable(deployment, "THREADWIRE_DRAIN_MS") / 1000;
    if (!(spec.terminationGracePeriodSeconds >= sleep + drain + SECONDS_TO_CLOSE_SOCKETS))
      yield "is killed while it drains";
    if (sleep < 5 && variable(deployment, "THREADWIRE_ROLE") !== "worker")
      yield "drains while proxies still send to it";
    if (!container.securityContext.readOnlyRootFilesystem) yield "can write to its image";
    const scaled = objects.filter((each) => each.spec.scaleTargetRef?.name === deployment.metadata.name);
    if (scaled.length !== 1 || "replicas" in deployment.spec) yield "is not scaled by one autoscaler alone";
    const budgets = objects.filter(({ kind }) => kind === "PodDisruptionBudget");
    // Kubernetes refuses to evict a pod that is under two budgets.
    if (budgets.filter((budget) => selects(budget.spec.selector.matchLabels, deployment)).length !== 1)
      yield "is not under exactly one disruption budget";
  },

  *Service({ spec }, { workloads }) {
    const selected = workloads.filter((each) => selects(spec.selector, each));
    if (selected.length === 0) yield "selects no pods";
    if (selected.some((each) => variable(each, "THREADWIRE_ROLE") === "worker")) yield "sends clients to workers";
    if (selected.some((each) => !hasPort(each, spec.ports[0].targetPort))) yield "targets an unknown port";
    if (spec.sessionAffinity === "ClientIP") yield "is sticky";
  },

  *HTTPRoute(route, { objects }) {
    for (const { name, port } of route.spec.rules.flatMap((rule) => rule.backendRefs)) {
      const target = find(objects, "Service", name)?.spec.ports.find((each) => each.port === port);
      if (target?.appProtocol !== "kubernetes.io/ws") yield "leads to no port that takes WebSockets";
    }
    for (const path of [
      "/v1/socket",
      "/v1/threads/t/events",
      "/langgraph/threads",
      "/ai-sdk/support",
      "/ag-ui/support",
    ])
      if (!routes(route, path)) yield `leaves out ${path}`;
    if (routes(route, "/metrics")) yield "exposes /metrics";
  },

  *NetworkPolicy({ spec }, { workloads }) {
    const selected = workloads.filter((each) => selects(spec.podSelector.matchLabels, each));
    if (selected.length === 0) yield "selects no pods";
    for (const { from, ports } of spec.ingress) {
      if (selected.some((each) => !hasPort(each, ports[0].port))) yield "opens an unknown port";
      const admitted = from[0].podSelector?.matchLabels;
      if (admitted && workloads.some((each) => each.kind === "Deployment" && !selects(admitted, each)))
        yield "shuts the gateway's pods out";
    }
  },
};

/** What an API server cannot see: the mistakes between objects, and between them and the product. */
export function wiringFaults(objects) {
  const workloads = objects.filter(({ spec }) => spec.template);
  return objects.flatMap((object) =>
    [...(RULES[object.kind]?.(object, { objects, workloads }) ?? [])].map(
      (fault) => `${object.kind} ${object.metadata.name} ${fault}`,
    ),
  );
}
