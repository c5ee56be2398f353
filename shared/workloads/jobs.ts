import type { V1Job } from "@kubernetes/client-node";
import * as z from "zod";
import type { ApiClient } from "../kube/client.ts";
import { controllerOf, metadataSchema } from "../kube/metadata.ts";
import { JOBS } from "../kube/resources.ts";
import { valueAt, type Workload } from "./workload.ts";

const conditions = z.array(z.object({ type: z.string(), status: z.string() })).default([]);

const jobSchema = z
  .object({ metadata: metadataSchema, status: z.object({ conditions }).prefault({}) })
  .transform(({ metadata, status }) => ({
    name: metadata.name,
    owner: controllerOf(metadata)?.uid,
    finished: status.conditions.some(
      (each) => ["Complete", "Failed"].includes(each.type) && each.status === "True",
    ),
  }));

/** A CronJob's Jobs, whoever started them. */
export async function readJobs(
  api: ApiClient,
  { namespace, metadata }: Workload,
): Promise<z.infer<typeof jobSchema>[]> {
  const jobs = await api.list({ resource: JOBS, namespace }, jobSchema, { query: { limit: 250 } });
  return jobs.filter(({ owner }) => owner === metadata.uid);
}

/** The unfinished ones. Each name is without the CronJob's own at its start. */
export async function readRunningJobs(api: ApiClient, workload: Workload): Promise<string[]> {
  const { name } = workload;
  return (await readJobs(api, workload))
    .filter(({ finished }) => !finished)
    .map((job) => (job.name.startsWith(`${name}-`) ? job.name.slice(name.length + 1) : job.name));
}

/** As `kubectl create job --from` makes it, so that the CronJob's history limits apply. */
export function jobFrom({ kind, name, metadata, object }: Workload, suffix: string): V1Job {
  const template = Object(valueAt(object, ["spec", "jobTemplate"]));
  return {
    metadata: {
      name: `${name}-${suffix}`,
      labels: template.metadata?.labels,
      annotations: { ...template.metadata?.annotations, "cronjob.kubernetes.io/instantiate": "manual" },
      ownerReferences: [
        { apiVersion: kind.apiVersion, kind: kind.kind, name, uid: metadata.uid, controller: true },
      ],
    },
    spec: template.spec,
  };
}
