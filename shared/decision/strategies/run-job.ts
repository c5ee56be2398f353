import { CRON_JOB } from "../../workloads/kinds.ts";
import { RESTARTS, type Strategy } from "./strategy.ts";

/** Starts a Job from a CronJob. */
export const runJob: Strategy<"run-job", "JobStarted"> = {
  name: "run-job",
  marker: "job",
  fits: (kind) => kind === CRON_JOB,
  words: { ...RESTARTS, doing: "Starting a Job", does: "starts a Job" },
  reasons: { JobStarted: { words: "a Job was started for the change to …" } },
  start: ({ now }) => ({ patch: { type: "PatchWorkload", annotations: {} }, requeueAt: now }),
  advance({ workload, pacing }, { at }) {
    if (pacing.strategy !== runJob.name) return { phase: "None" };
    if (workload.blocker === "Suspended") return { phase: "Running" };
    // The Job is named after the roll, so that racing instances and retries make the same one.
    const effect = { type: "CreateJob", job: at.toString(36) } as const;
    return { phase: "None", next: { action: "record", reason: "JobStarted", effect } };
  },
};
