import type { Situation } from "../decision/situation.ts";
import { lastEdit } from "../kube/metadata.ts";
import type { Workload } from "../workloads/workload.ts";
import type { Context } from "./context.ts";
import type { Reads } from "./reads.ts";
import { isLabelled } from "./subject.ts";

/** `false` only where it is certain that the workload was made, already opted in, while reroll was installed. */
export async function optedInLate(
  { options }: Context,
  reads: Reads,
  workload: Workload,
  situation: Situation,
): Promise<boolean> {
  const { keyCreatedAt, record, state, optIn } = situation;
  const { metadata } = workload.via ?? workload;
  if (metadata.creationTimestamp <= keyCreatedAt) return true;
  // It is tracked already. A release can bring a new dependency, and so can the end of a hold.
  if (record) return record.template === situation.workload.template && state.change.phase !== "Held";
  if (isLabelled(workload)) return false;
  // Nothing tells since when reroll has run with `--all`.
  if (optIn.rule === "all" || metadata.generation > 1) return true;
  const namespace =
    optIn.rule === "namespace" || options.namespaceSelector
      ? await reads.namespaces.get(workload.namespace)
      : undefined;
  return [metadata, namespace].some((each) => each && lastEdit(each) > metadata.creationTimestamp);
}
