import { readNamespace } from "../../shared/decision/levels.ts";
import { observe } from "../../shared/facts/observe.ts";
import { readSubject } from "../../shared/facts/subject.ts";
import { recordSchema } from "../../shared/record/record.ts";
import { SOURCE_SCHEMAS } from "../../shared/sources/read.ts";
import { WORKLOAD_KINDS } from "../../shared/workloads/kinds.ts";
import { workloadSchema } from "../../shared/workloads/workload.ts";
import { decideLazily, NOW, snapshot } from "./snapshots.ts";

/** Reads a fixture's Deployment, record and sources as a function would after `edits`, and decides as if the record were stored. */
export async function decideOn(fixture, ...edits) {
  const { workload, record, sources } = structuredClone(fixture);
  const key = { bytes: Buffer.from(fixture.key, "base64"), createdAt: 0 };
  for (const edit of edits) edit({ workload, record, sources, key });
  const cluster = {
    api: { now: () => NOW },
    options: { settle: 0, soak: 0 },
    keys: { cached: async () => key },
  };
  const reads = {
    source: async (_namespace, { kind, name }) => {
      const found = sources.find((each) => each.kind === kind && each.metadata.name === name);
      return { source: found && SOURCE_SCHEMAS[kind].parse(found), seenAt: NOW };
    },
    history: { versions: (_namespace, _ref, source) => [{ source }] },
    freshKey: async () => key,
    namespaces: { get: async () => undefined, settings: async () => readNamespace(undefined) },
  };
  const tracked = {
    workload: workloadSchema(WORKLOAD_KINDS[0]).parse(workload),
    record: record && recordSchema.parse(record),
  };
  const subject = await readSubject(cluster, reads, tracked);
  const input = {
    ...(await observe(cluster, reads, subject)).snapshot,
    record: "stored",
    evidence: { ...snapshot().evidence, ...fixture.evidence },
  };
  return { ...decideLazily(input), input, memory: subject.memory };
}
