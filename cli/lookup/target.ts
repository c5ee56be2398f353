import { RerollError } from "../../shared/errors.ts";
import type { SourceReading } from "../../shared/facts/reads.ts";
import type { Subject } from "../../shared/facts/subject.ts";
import { unless } from "../../shared/kube/api-error.ts";
import type { Dependency, SourceSelector } from "../../shared/sources/dependency.ts";
import { type SourceRef, sourceId } from "../../shared/sources/source.ts";
import type { Lookup } from "./lookup.ts";

/** A source that a user asks about, or one key of it, as it has just been read. */
export interface Target extends SourceReading {
  namespace: string;
  ref: SourceRef;
  key: string | null;
}

/** It is an error if a named key is missing, and `undefined` if the user may not read it. */
export async function targetIn(
  lookup: Lookup,
  namespace: string,
  { key, ...ref }: SourceSelector,
): Promise<Target | undefined> {
  const reading = await unless([403], lookup.reads.source(namespace, ref));
  if (key && reading?.source?.entries.every((entry) => entry.key !== key))
    throw new RerollError(`${sourceId(ref)} in namespace ${namespace} has no key ${key}.`);
  return reading && { ...reading, namespace, ref, key };
}

/** The dependency of a workload that is on this source, or on one key of it. */
export function dependencyOn(
  { namespace, ref, key }: Pick<Target, "namespace" | "ref" | "key">,
  { workload, policy }: Subject,
): Dependency | undefined {
  return policy.dependencies.find(
    (each) =>
      each.kind === ref.kind &&
      each.name === ref.name &&
      (each.from ?? workload.namespace) === namespace &&
      each.references.some((reference) => !key || (reference.key ?? key) === key),
  );
}
