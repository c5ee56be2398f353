import { RerollError } from "../../shared/errors.ts";
import { readsOf } from "../../shared/facts/pod-facts.ts";
import { metadataOnly } from "../../shared/kube/metadata.ts";
import type { Requirement } from "../../shared/kube/selector.ts";
import { describeHalt, openHalts } from "../../shared/record/source-record.ts";
import type { SourceSelector } from "../../shared/sources/dependency.ts";
import { SOURCE_RESOURCES, sourceId } from "../../shared/sources/source.ts";
import { listPods } from "../../shared/workloads/pods.ts";
import { type ConsumerStatus, consumersOf } from "./consumers.ts";
import type { Lookup } from "./lookup.ts";
import { newValueSince } from "./new-value.ts";
import { dependencyOn, targetIn } from "./target.ts";

/** What `reroll wait` is asked. With no `namespace`, it is about every source of those names. */
export interface Asked {
  sources: SourceSelector[];
  namespace: string | undefined;
  selector?: Requirement[] | undefined;
  changedSince?: number | undefined;
}

export interface Delivery {
  done: boolean;
  /** The sources that have yet to get a new value, or of which that is not known, or that have gone during the wait. */
  unchanged: { namespace: string; source: string; why: "same" | "unknown" | "missing" }[];
  /** The sources whose change `reroll fail` has halted. */
  failed: { namespace: string; source: string; why: string }[];
  workloads: (ConsumerStatus & { source: string })[];
}

export const nameOf = (source: SourceSelector): string =>
  sourceId(source) + (source.key ? `:${source.key}` : "");

async function namespacesWith({ context }: Lookup, { kind, name }: SourceSelector): Promise<string[]> {
  const options = { metadataOnly: true, query: { fieldSelector: `metadata.name=${name}`, limit: 500 } };
  return context.api.list(
    { resource: SOURCE_RESOURCES[kind] },
    metadataOnly.transform(({ namespace }) => namespace),
    options,
  );
}

/** Gives the function that takes one look. */
export function deliveryOf({
  sources,
  namespace: scope,
  selector,
  changedSince,
}: Asked): (lookup: Lookup) => Promise<Delivery> {
  const newness = changedSince === undefined ? undefined : newValueSince(changedSince);

  /** A rotation may delete a source and make it anew. So a missing one is an error only at the first look. */
  let isFirst = true;

  return async (lookup) => {
    const subjects = await lookup.list(lookup.context.options.crossNamespace ? undefined : scope);
    const delivery: Delivery = { done: true, unchanged: [], failed: [], workloads: [] };
    // These only show where to look. A verdict takes a list from after the source was read.
    const pods = scope ? [] : await listPods(lookup.context.api, undefined);
    for (const source of sources) {
      const existing = scope ? [scope] : await namespacesWith(lookup, source);
      const { key, ...ref } = source;
      const missing = (namespace: string | undefined): void => {
        if (isFirst)
          throw new RerollError(
            `There is no ${sourceId(ref)} in ${namespace ? `namespace ${namespace}` : "any namespace"}.`,
          );
        delivery.unchanged.push({ namespace: namespace ?? "", source: nameOf(source), why: "missing" });
      };
      if (existing.length === 0) missing(undefined);
      // Pods go on with what they have of a copy that has been deleted.
      const naming = subjects.filter((each) =>
        dependencyOn({ namespace: each.workload.namespace, ref, key }, each),
      );
      for (const namespace of new Set([
        ...existing,
        ...(scope ? [] : naming.map(({ workload }) => workload.namespace)),
        ...pods
          .filter((pod) => readsOf(pod).some((each) => sourceId(each) === sourceId(ref)))
          .map(({ metadata }) => metadata.namespace),
      ])) {
        const target = await targetIn(lookup, namespace, source);
        if (!target)
          throw new RerollError(
            `You may not read ${sourceId(ref)} in namespace ${namespace}, so wait cannot tell which value is the present one.`,
          );
        if (scope && !target.source) missing(namespace);
        const { workloads, ...evidence } = await consumersOf(lookup, subjects, target, selector);
        const why = (await newness?.(lookup, target, evidence)) ?? "new";
        if (why !== "new") delivery.unchanged.push({ namespace, source: nameOf(source), why });
        const record = await lookup.reads.sourceRecord({ namespace, source: sourceId(ref) });
        const halt = record && openHalts(record).find(({ asked }) => asked);
        if (halt)
          delivery.failed.push({ namespace, source: nameOf(source), why: describeHalt(halt, namespace) });
        delivery.workloads.push(...workloads.map((each) => ({ ...each, source: nameOf(source) })));
      }
    }
    if (isFirst && selector && delivery.workloads.length === 0)
      throw new RerollError(
        `No workload or pod that matches the selector names ${sources.map(nameOf).join(", ")}.`,
      );
    isFirst = false;
    return {
      ...delivery,
      done:
        delivery.unchanged.length + delivery.failed.length === 0 &&
        delivery.workloads.every(({ current }) => current),
    };
  };
}
