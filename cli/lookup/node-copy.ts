import { sourceId } from "../../shared/sources/source.ts";
import type { Pod } from "../../shared/workloads/pods.ts";
import type { Lookup } from "./lookup.ts";
import type { Target } from "./target.ts";
import { versionsOf } from "./versions.ts";

/** Whether a pod may have got its node's copy of an immutable source that has been replaced. The node keeps that while any pod names it. */
export async function mayHaveNodeCopy(lookup: Lookup, target: Target, { node }: Pod): Promise<boolean> {
  const { namespace, ref, source } = target;
  if (!source || !node) return false;
  const versions = await versionsOf(lookup, target, ({ createdAt }) => createdAt < source.createdAt);
  const made = versions.findIndex(({ isFirst }) => isFirst);
  if (made < 0) return source.immutable === true;
  if (!(versions[made + 1]?.source ?? source).immutable) return false;
  const version = Number(versions[made]?.source.version);
  const neighbours = await lookup.reads.history.pods(namespace, `spec.nodeName=${node}`, version);
  return neighbours?.some(({ started, sources }) => started && sources.includes(sourceId(ref))) ?? true;
}
