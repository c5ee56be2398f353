import { describe, test } from "vitest";
import { waitFor } from "../local/processes.ts";
import { useCluster } from "../support/cluster.ts";
import { NO_SWEEPS } from "../support/fleet.ts";
import { ON, workload } from "../support/manifests.ts";
import { db, optedIn, recorded } from "../support/stages.ts";

// The CronJob controller runs here. The Job controller does not, so a Job runs until the test ends it.

const cluster = useCluster({ command: ["run", ...NO_SWEEPS] });

const ID = "cronjob/app";
const RUN_JOB = optedIn({ strategy: "run-job" });
const IN_HALF_A_YEAR = `0 0 1 ${((new Date().getMonth() + 6) % 12) + 1} *`;

async function cronJob(annotations, spec = {}) {
  const space = await cluster.space();
  const { template } = workload("app").spec;
  template.spec.restartPolicy = "Never";
  const jobTemplate = { metadata: { labels: { team: "a" } }, spec: { template } };
  await space.create(db(), {
    apiVersion: "batch/v1",
    kind: "CronJob",
    metadata: { name: "app", annotations },
    spec: { schedule: IN_HALF_A_YEAR, jobTemplate, ...spec },
  });
  if (annotations === RUN_JOB) await space.tracked(ID);
  return space;
}

const jobsPath = (space) => `/apis/batch/v1/namespaces/${space.name}/jobs`;
const listJobs = async (space) => (await cluster.request("GET", jobsPath(space))).items;

/** The Jobs, once reroll has looked at the CronJob. */
async function jobs(space) {
  await space.reroll.send("workload.changed", space.ref(ID));
  return listJobs(space);
}

const jobsNumber = (space, count) =>
  waitFor(`${count} Jobs`, async () => (await listJobs(space)).length === count && listJobs(space));

function finish(space, { metadata }) {
  const now = new Date().toISOString();
  const conditions = ["SuccessCriteriaMet", "Complete"].map((type) => ({ type, status: "True" }));
  const status = { startTime: now, completionTime: now, succeeded: 1, conditions };
  return cluster.request("PATCH", `${jobsPath(space)}/${metadata.name}/status`, { status });
}

/** Makes a scheduled run due now. */
async function schedule(space) {
  const lastScheduleTime = new Date(Date.now() - 120_000).toISOString();
  await space.patch(ID, { spec: { schedule: "* * * * *" } });
  await cluster.request("PATCH", `${space.path(ID)}/status`, { status: { lastScheduleTime } });
}

describe.concurrent("a CronJob", () => {
  test("that only opts in is told why it is not tracked, and of no opt-out", async ({ expect }) => {
    const { optIn, noEffect } = await (await cronJob(ON)).json(["explain", ID]);
    expect([optIn.detail, noEffect]).toEqual([expect.stringContaining("run-job"), []]);
  });

  test("is not fresh while a Job that somebody has made from it runs with the old value", async ({
    expect,
  }) => {
    const space = await cronJob(RUN_JOB);
    await space.kubectl(["create", "job", "--from=cronjob/app", "backfill"]);
    const [{ metadata, spec }] = await listJobs(space);
    const ownerReferences = [
      { apiVersion: "batch/v1", kind: "Job", name: "backfill", uid: metadata.uid, controller: true },
    ];
    await space.create({
      apiVersion: "v1",
      kind: "Pod",
      metadata: {
        name: "backfill-x",
        labels: { ...spec.template.metadata.labels, app: "app" },
        ownerReferences,
      },
      spec: spec.template.spec,
    });
    await waitFor("the pod", () => space.pods(ID).length === 1);
    await space.set("secret/db", { password: "two" });
    await jobsNumber(space, 2);
    expect((await recorded(space, "stale", ID)).status.detail).toContain("1 of 1 pods");
  });

  test("starts no Job unless asked, then one for each change, and none while suspended", async ({
    expect,
  }) => {
    const space = await cronJob(ON);
    await space.set("secret/db", { password: "two" });
    expect([await jobs(space), await space.stored(ID)]).toEqual([[], {}]);

    await space.annotate(ID, RUN_JOB);
    await space.tracked(ID);
    await space.set("secret/db", { password: "three" });
    expect(await jobsNumber(space, 1)).toMatchObject([
      { metadata: { labels: { team: "a" }, ownerReferences: [{ kind: "CronJob", name: "app" }] } },
    ]);
    await space.patch(ID, { spec: { suspend: true } });
    await recorded(space, "fresh", ID);
    await jobs(space);
    await space.set("secret/db", { password: "four" });
    await space.waits(ID, "Suspended");
    expect(await jobs(space)).toHaveLength(1);
    await space.patch(ID, { spec: { suspend: false } });
    await jobsNumber(space, 2);
    expect(await jobs(space)).toHaveLength(2);
    expect((await space.get(ID)).spec.jobTemplate.spec.template.metadata.annotations).toBeUndefined();
  });

  test.for(["Forbid", "Replace"])(
    "under %s starts its next Job when reroll's last has ended",
    async (concurrencyPolicy, { expect }) => {
      const space = await cronJob(RUN_JOB, { concurrencyPolicy });
      await space.set("secret/db", { password: "two" });
      const [first] = await jobsNumber(space, 1);
      for (const password of ["three", "four"]) {
        await space.set("secret/db", { password });
        expect(await jobs(space)).toHaveLength(1);
      }
      await space.waits(ID, "JobRunning");
      await finish(space, first);
      await jobsNumber(space, 2);
      expect(await jobs(space)).toHaveLength(2);
    },
  );

  test.for([
    ["a scheduled Job", schedule],
    ["one that was started by hand", (space) => space.kubectl(["create", "job", "now", `--from=${ID}`])],
  ])("under Forbid starts none beside %s, not even by force", async ([, start], { expect }) => {
    const space = await cronJob(RUN_JOB, { concurrencyPolicy: "Forbid" });
    await start(space);
    const [running] = await jobsNumber(space, 1);
    await space.patch(ID, { spec: { schedule: IN_HALF_A_YEAR } });
    await space.set("secret/db", { password: "two" });
    expect(await jobs(space)).toHaveLength(1);
    await space.cli(["sync", ID, "--force"], { env: { REROLL_KEY_NAMESPACE: "reroll-system" } });
    expect(await jobs(space)).toHaveLength(1);
    await finish(space, running);
    await waitFor("reroll's Job", async () => (await jobs(space)).length === 2);
  });

  test("under Forbid gets no scheduled Job beside reroll's", async ({ expect }) => {
    const space = await cronJob(RUN_JOB, { concurrencyPolicy: "Forbid" });
    await space.set("secret/db", { password: "two" });
    await space.logged({ reason: "JobStarted" });
    await schedule(space);
    const skipped = `/api/v1/namespaces/${space.name}/events?fieldSelector=reason=JobAlreadyActive`;
    await waitFor(
      "the controller to act",
      async () => (await cluster.request("GET", skipped)).items.length + (await listJobs(space)).length > 1,
    );
    expect(await listJobs(space)).toHaveLength(1);
  });
});
