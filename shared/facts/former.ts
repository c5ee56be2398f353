import type { AllEvidence } from "../decision/inputs.ts";
import { sourcePolicy } from "../policy/source-policy.ts";
import { isConsumed, mergeReferences } from "../sources/dependency.ts";
import { PROVIDER_CLASS, sourceId } from "../sources/source.ts";
import type { Pod } from "../workloads/pods.ts";
import type { Cluster } from "./cluster.ts";
import { covers, readsOf } from "./pod-facts.ts";
import type { Reads } from "./reads.ts";
import type { Subject } from "./subject.ts";
import { untrackedFacts } from "./untracked.ts";

/** Kubernetes adds this to every pod. */
const ROOT_CA = "configmap/kube-root-ca.crt";

/** What the pods of earlier revisions read, and the present template does not. */
export async function readFormerDependencies(
  cluster: Cluster,
  reads: Reads,
  { workload, policy }: Subject,
  pods: Pod[],
): Promise<AllEvidence["formerDependencies"]> {
  const { options } = cluster;
  // A source that the present pods read too was injected by a webhook, and has not been dropped from the template.
  const present = [
    ...readsOf(workload.template),
    ...pods
      .filter(({ current }) => current)
      .slice(0, 1)
      .flatMap(readsOf),
  ];
  const older = pods
    .filter(({ current }) => !current)
    .map((pod) => ({
      pod,
      references: readsOf(pod).filter(
        (each) =>
          each.kind !== PROVIDER_CLASS &&
          sourceId(each) !== ROOT_CA &&
          !options.resourcesToIgnore?.includes(each.kind) &&
          !present.some((other) => covers(other, each)),
      ),
    }));
  const dependencies = mergeReferences(
    older.flatMap(({ references }) => references),
    policy.exclusions,
  );
  const found = dependencies.filter(isConsumed).map(async (dependency) => {
    const reading = { dependency, ...(await reads.source(workload.namespace, dependency)) };
    if (sourcePolicy(dependency, reading.source, options).ignored) return [];
    const readers = older
      .filter(({ references }) => references.some((each) => sourceId(each) === sourceId(dependency)))
      .map(({ pod }) => pod);
    return untrackedFacts(cluster, reads, workload.namespace, reading, readers);
  });
  return (await Promise.all(found)).flat();
}
