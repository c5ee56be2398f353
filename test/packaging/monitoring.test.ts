import { execFileSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { parse } from "yaml";
import { freePorts, spawnTied, stopProcess, waitFor } from "../local/processes.ts";
import { debianPackages, SERVERS } from "../node/harness/tools.ts";
import { useCluster } from "../support/cluster.ts";
import { hasty } from "../support/fleet.ts";
import { workload } from "../support/manifests.ts";
import { db, optedIn, recorded } from "../support/stages.ts";

const ALERTS = resolve("infra/chart/files/alerts.yaml");
const { rules } = parse(readFileSync(ALERTS, "utf8")).groups[0];

const cluster = useCluster();

describe.skipIf(!existsSync("/usr/bin/apt-get"))("with Debian's Prometheus", () => {
  let programs = "";
  beforeAll(async () => {
    programs = join(await debianPackages(SERVERS), "usr/bin");
  }, 600_000);

  test("each alert fires when it should, and no other does", () => {
    const api = { namespace: "shop", kind: "Deployment", name: "api" };
    const state = (name, reason = "Any", instance = "a") =>
      `reroll_workload_state{namespace="shop",kind="Deployment",name="api",state="${name}",reason="${reason}",instance="${instance}"}`;
    const sound = {
      reroll_build_info: "1x120",
      reroll_last_sweep_timestamp_seconds: "0+60x120",
      'reroll_api_requests_total{code="200"}': "0+100x120",
      'reroll_api_requests_total{code="403"}': "0+100x120",
      'reroll_api_requests_total{code="500"}': "0+1x120",
      'reroll_notifications_total{outcome="refused"}': "0x120",
    };
    // The series, the alert, a minute at which it is still quiet, one at which it fires, and its labels.
    const cases = [
      [
        {
          [state("pending", "Frozen")]: "1x120",
          [state("pending", "Halted")]: "1x120",
          [state("possibly stale")]: "1x120",
        },
        undefined,
        1,
        119,
      ],
      [{ reroll_build_info: "1x10 stale" }, "RerollDown", 15, 25],
      [{ reroll_last_sweep_timestamp_seconds: "0x120" }, "RerollSweepFailing", 40, 50],
      [{ [state("failed")]: "1x120", [state("failed", "Any", "b")]: "1x120" }, "RerollRollFailed", 1, 3, api],
      [
        { 'reroll_change_halted{namespace="shop",source="secret/db"}': "1x120" },
        "RerollChangeHalted",
        1,
        3,
        { namespace: "shop", source: "secret/db" },
      ],
      [{ [state("held")]: "1x120" }, "RerollWorkloadHeld", 9, 11, api],
      [{ [state("reverted")]: "1x120" }, "RerollWorkloadStale", 59, 61, { ...api, state: "reverted" }],
      [
        { [state("pending", "Queued")]: "1x30 stale", [state("pending", "AwaitingWave")]: "_x31 1x90" },
        "RerollRollStuck",
        59,
        61,
        api,
      ],
      [
        { [state("pending", "AwaitingCluster")]: "1x120" },
        "RerollAwaitingCluster",
        29,
        31,
        { namespace: "shop" },
      ],
      [{ 'reroll_cluster_ready{cluster="eu"}': "0x120" }, "RerollClusterDown", 9, 11, { cluster: "eu" }],
      [
        { 'reroll_unpinned_timestamp_seconds{namespace="shop"}': "_x10 600x110" },
        "RerollUnpinned",
        9,
        12,
        { namespace: "shop" },
      ],
      [{ reroll_key_change_timestamp_seconds: "-99999x10 600x110" }, "RerollKeyLost", 9, 12],
      [{ 'reroll_api_requests_total{code="0"}': "0+50x120" }, "RerollApiErrors", 10, 20],
      [{ 'reroll_notifications_total{outcome="refused"}': "0x10 1x110" }, "RerollNotificationsLost", 9, 12],
    ];
    expect(cases.flatMap(([, alert]) => alert ?? [])).toEqual(rules.map(({ alert }) => alert));
    const tests = cases.map(([series, alert, quiet, firing, labels = {}]) => {
      const pairs = Object.entries({ alertname: alert, ...labels }).map(
        ([key, value]) => `${key}="${value}"`,
      );
      const expr = 'sum without (alertstate, severity) (ALERTS{alertstate="firing"})';
      return {
        interval: "1m",
        input_series: Object.entries({ ...sound, ...series }).map(([name, values]) => ({
          series: name,
          values,
        })),
        promql_expr_test: [
          { expr, eval_time: `${quiet}m`, exp_samples: [] },
          { expr, eval_time: `${firing}m`, exp_samples: alert ? [{ labels: `{${pairs}}`, value: 1 }] : [] },
        ],
      };
    });
    const onOpenShift = { ...api, namespace: "reroll-system", exported_namespace: "shop" };
    const series = state("failed").replace(
      'namespace="shop"',
      'namespace="reroll-system",exported_namespace="shop"',
    );
    const exp_annotations = {
      summary: "Deployment shop/api did not get healthy after a config change",
      description: "Run reroll explain Deployment/api -n shop",
    };
    const exp_alerts = [{ exp_labels: { ...onOpenShift, severity: "critical" }, exp_annotations }];
    tests.push({
      interval: "1m",
      input_series: [{ series, values: "1x10" }],
      alert_rule_test: [{ eval_time: "5m", alertname: "RerollRollFailed", exp_alerts }],
    });
    const promtool = (...args) => execFileSync(join(programs, "promtool"), args, { encoding: "utf8" });
    expect(promtool("check", "rules", ALERTS)).toContain("SUCCESS");
    expect(
      promtool("test", "rules", cluster.file(JSON.stringify({ rule_files: [ALERTS], tests }))),
    ).toContain("SUCCESS");
  });

  test("each query of the dashboard, and each metric of an alert, has data from a real reroll", async () => {
    const space = await cluster.space();
    const reroll = await space.start("run", ["--settle", "0s"]);
    const [port] = await freePorts(1);
    const config = {
      global: { scrape_interval: "1s" },
      scrape_configs: [
        { job_name: "reroll", honor_labels: true, static_configs: [{ targets: [new URL(reroll.url).host] }] },
      ],
    };
    const args = [
      `--config.file=${cluster.file(JSON.stringify(config))}`,
      `--storage.tsdb.path=${join(cluster.plane.folder, "tsdb")}`,
      `--web.listen-address=127.0.0.1:${port}`,
    ];
    const server = spawnTied(join(programs, "prometheus"), args, { stdio: "ignore" });
    onTestFinished(() => stopProcess(server));
    const answers = (query, holds) =>
      waitFor(query, async () => {
        const response = await fetch(
          `http://127.0.0.1:${port}/api/v1/query?${new URLSearchParams({ query })}`,
        ).catch(() => undefined);
        const result = response?.ok ? (await response.json()).data.result : [];
        return result.length > 0 && result.every(({ value }) => holds(Number(value[1]))) && result;
      });

    cluster.kubelet.failsProbe.set(space.name, (pod) => pod.config.password === "two");
    await space.deploy(
      db(),
      workload("app", { annotations: optedIn({ wave: "first" }) }),
      workload("later", { annotations: optedIn({ wave: "last" }) }),
      workload("broken", { probe: true, ...hasty }),
      workload("frozen", { annotations: optedIn({ frozen: "true" }) }),
    );
    await answers("reroll_rolls_total", (value) => value === 0);
    await space.set("secret/db", { password: "two" });
    await recorded(space, "failed", "broken");

    const { panels } = JSON.parse(readFileSync("infra/chart/files/dashboard.json", "utf8"));
    const results = {};
    for (const { title, targets } of panels)
      for (const { expr } of targets) {
        const query = expr.replaceAll("$namespace", space.name).replaceAll("$__rate_interval", "5m");
        results[title] = await answers(
          query,
          (value) => value > 0 || (value === 0 && /state\)|code|queue/.test(expr)),
        );
      }
    expect(
      results["Workloads that are neither fresh nor unproven"].map(({ metric }) => metric.name).sort(),
    ).toEqual(["broken", "frozen", "later"]);
    for (const name of new Set(rules.flatMap(({ expr }) => expr.match(/reroll_\w+/g))))
      await answers(name, Number.isFinite);
  });
});
