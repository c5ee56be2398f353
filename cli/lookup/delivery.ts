import { RerollError } from "../../shared/errors.ts";
import { metadataOnly } from "../../shared/kube/metadata.ts";
import type { Requirement } from "../../shared/kube/selector.ts";
import { describeHalt, openHalts } from "../../shared/record/source-record.ts";
import type { SourceSelector } from "../../shared/sources/dependency.ts";
import { SOURCE_RESOURCES, sourceId } from "../../shared/sources/source.ts";
import { type ConsumerStatus, consumersOf, dependencyOn, targetIn } from "./consumers.ts";
import type { Lookup } from "./lookup.ts";
import { newValueSince } from "./new-value.ts";

/** What `reroll wait` is asked. With no `namespace`, it is about every source of those names. */
export interface Asked {
  sources: SourceSelector[];
  namespace: string | undefined;
  selector?: Requirement[] | undefined;
  changedSince?: number | undefined;
}

export interface Delivery {
  done: boolean;
  /** The sources that have yet to get a new value. */
  unchanged: { namespace: string; source: string }[];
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
  const hasChanged = changedSince === undefined ? undefined : newValueSince(changedSince);

  return async (lookup) => {
    const subjects = await lookup.list(lookup.context.options.crossNamespace ? undefined : scope);
    const delivery: Delivery = { done: true, unchanged: [], failed: [], workloads: [] };
    for (const source of sources) {
      const existing = scope ? [scope] : await namespacesWith(lookup, source);
      const { key, ...ref } = source;
      if (existing.length === 0) throw new RerollError(`There is no ${sourceId(ref)} in any namespace.`);
      // Pods go on with what they have of a copy that has been deleted.
      const naming = subjects.filter((each) =>
        dependencyOn({ namespace: each.workload.namespace, ref, key }, each),
      );
      for (const namespace of new Set([
        ...existing,
        ...(scope ? [] : naming.map(({ workload }) => workload.namespace)),
      ])) {
        const target = await targetIn(lookup, namespace, source);
        if (!target)
          throw new RerollError(
            `You may not read ${sourceId(ref)} in namespace ${namespace}, so wait cannot tell which value is the present one.`,
          );
        if (scope && !target.source)
          throw new RerollError(`There is no ${sourceId(ref)} in namespace ${namespace}.`);
        const { workloads, changedAt } = await consumersOf(lookup, subjects, target, selector);
        if (hasChanged && !(await hasChanged(lookup, target, changedAt)))
          delivery.unchanged.push({ namespace, source: nameOf(source) });
        const record = await lookup.reads.sourceRecord({ namespace, source: sourceId(ref) });
        const halt = record && openHalts(record).find(({ asked }) => asked);
        if (halt)
          delivery.failed.push({ namespace, source: nameOf(source), why: describeHalt(halt, namespace) });
        delivery.workloads.push(...workloads.map((each) => ({ ...each, source: nameOf(source) })));
      }
    }
    return {
      ...delivery,
      done:
        delivery.unchanged.length + delivery.failed.length === 0 &&
        delivery.workloads.every(({ current }) => current),
    };
  };
}
