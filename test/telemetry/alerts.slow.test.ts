import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { parse, stringify } from "yaml";
import { gatewayOn, heldAt, podOn } from "../pods/project.ts";
import { freePort, launch, ROOT, scratchFolder, which } from "../support/programs.ts";
import { hasRedis, startRedis } from "../support/servers/redis.ts";

const RULES = join(ROOT, "k8s/alerts.yaml");
const { groups } = parse(readFileSync(RULES, "utf8"));
const { rules } = groups[0];

function scratch(files) {
  const { path, remove } = scratchFolder();
  onTestFinished(remove);
  for (const [name, content] of Object.entries(files)) writeFileSync(join(path, name), stringify(content));
  return path;
}

/** A healthy pod's series over 30 minutes, by the minute. */
const QUIET = {
  up: "1x30",
  threadwire_store_up: "1x30",
  threadwire_store_full: "0x30",
  threadwire_copy_lag_seconds: "0.4x19 8 0.4x9",
  threadwire_runs_waiting: "0x10 5 0x19",
  threadwire_webhooks_waiting: "3x17 200 200 3x10",
  'threadwire_webhooks_total{outcome="failed"}': "0+1x30",
  'threadwire_recoveries_total{reason="crash"}': "0x30",
  'threadwire_recoveries_total{reason="handover"}': "0+1x30",
  'threadwire_refusals_total{code="unavailable"}': "0x18 1x11",
  'threadwire_refusals_total{code="internal"}': "0x30",
  'threadwire_runs_total{state="completed"}': "0+100x30",
  'threadwire_runs_total{state="failed"}': "0+1x30",
  'threadwire_delivery_lag_seconds_bucket{le="0.1"}': "0+100x30",
  'threadwire_delivery_lag_seconds_bucket{le="1"}': "0+100x30",
  'threadwire_delivery_lag_seconds_bucket{le="+Inf"}': "0+100x30",
};

/** What goes wrong, and the one alert that must be firing at minute 20. */
const TROUBLES: [string | undefined, object][] = [
  [undefined, {}],
  [undefined, { 'up{job="another"}': "0x30" }],
  ["PodDown", { up: "1x15 0x14", threadwire_store_up: "1x15 stale" }],
  ["PodCrashed", { 'threadwire_recoveries_total{reason="crash"}': "0x18 1x11" }],
  ["PodCrashed", { 'threadwire_recoveries_total{reason="crash",pod="new"}': "_x18 4x11" }],
  [undefined, { 'threadwire_recoveries_total{reason="crash"}': "0 1x29" }],
  ["StoreDown", { threadwire_store_up: "1x15 0x14" }],
  ["StoreFull", { threadwire_store_full: "0x18 1x11" }],
  ["CopyBehind", { threadwire_copy_lag_seconds: "0x15 60+60x14" }],
  ["Unavailable", { 'threadwire_refusals_total{code="unavailable"}': "0+1x30" }],
  ["InternalErrors", { 'threadwire_refusals_total{code="internal"}': "0x18 1x11" }],
  ["RunsWaiting", { threadwire_runs_waiting: "0x15 3x14" }],
  ["RunsFailing", { 'threadwire_runs_total{state="failed"}': "0+20x30" }],
  ["WebhooksWaiting", { threadwire_webhooks_waiting: "0x5 200x24" }],
  ["WebhooksAbandoned", { 'threadwire_webhooks_total{outcome="abandoned"}': "_x18 1x11" }],
  ["DeliverySlow", { 'threadwire_delivery_lag_seconds_bucket{le="0.1"}': "0+50x30" }],
];

test.skipIf(!which("promtool"))("under promtool, each rule fires for its trouble and for no other", () => {
  const tests = TROUBLES.map(([alert, series]) => ({
    interval: "1m",
    input_series: Object.entries({ ...QUIET, ...series }).map(([name, values]) => ({ series: name, values })),
    promql_expr_test: [
      {
        expr: 'count by (alertname) (ALERTS{alertstate="firing"})',
        eval_time: "20m",
        exp_samples: alert ? [{ labels: `{alertname="Threadwire${alert}"}`, value: 1 }] : [],
      },
    ],
  }));
  const folder = scratch({ "tests.yaml": { rule_files: [RULES], tests } });

  expect(String(execFileSync("promtool", ["check", "rules", RULES]))).toContain("SUCCESS");
  expect(String(execFileSync("promtool", ["test", "rules", join(folder, "tests.yaml")]))).toContain("SUCCESS");
  const covered = TROUBLES.map(([alert]) => `Threadwire${alert}`);
  expect(rules.filter(({ alert }) => !covered.includes(alert))).toEqual([]);
});

/** A Prometheus on loopback that scrapes these pods. The rules are the file's, without the minutes that they wait. */
async function startPrometheus(pods) {
  const targets = pods.map(({ url }) => new URL(url).host);
  const folder = scratch({
    "rules.yaml": { groups: [{ name: "now", rules: rules.map((rule) => ({ ...rule, for: "0s" })) }] },
    "prometheus.yaml": {
      global: { scrape_interval: "3s", scrape_timeout: "3s", evaluation_interval: "500ms" },
      rule_files: ["rules.yaml"],
      scrape_configs: [{ job_name: "pods", static_configs: [{ targets }] }],
    },
  });
  const address = `127.0.0.1:${await freePort()}`;
  const flags = ["--config.file=prometheus.yaml", "--storage.tsdb.path=data", `--web.listen-address=${address}`];
  const server = launch("prometheus", flags, { cwd: folder });
  onTestFinished(() => server.kill());
  await server.prints(/Server is ready/);
  const query = async (text) =>
    (await (await fetch(`http://${address}/api/v1/query?query=${encodeURIComponent(text)}`)).json()).data.result;
  await expect.poll(() => query("threadwire_store_up == 1"), { interval: 250 }).toHaveLength(pods.length);
  return async () => (await query('ALERTS{alertstate="firing"}')).map(({ metric }) => metric.alertname);
}

describe.skipIf(!which("prometheus") || !hasRedis)("in a real Prometheus", () => {
  test("a killed pod, a full Redis and a dead one each raise their alert", { timeout: 120_000 }, async () => {
    const redis = await startRedis();
    onTestFinished(redis.stop);
    const store = { redis: redis.url, redisPrefix: "threadwire:" };
    const doomed = await podOn(store, ["--lease-ms", "4000"]);
    await heldAt(doomed, "steps", "first");
    const firing = await startPrometheus([doomed, await gatewayOn(store)]);
    const raised = (...names) =>
      expect.poll(firing, { interval: 250 }).toEqual(expect.arrayContaining(names.map((name) => `Threadwire${name}`)));
    expect((await firing()).filter((name) => /Pod|Store/.test(name))).toEqual([]);

    await doomed.kill();
    await raised("PodDown", "PodCrashed");

    execFileSync("redis-cli", ["-p", String(redis.port), "config", "set", "maxmemory", "1"]);
    await raised("StoreFull");

    await redis.stop();
    await raised("StoreDown");
  });
});
