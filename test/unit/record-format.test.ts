import { expect, test } from "vitest";
import { z } from "zod";
import { observe } from "../../shared/reconcile/observe.ts";
import { recordName } from "../../shared/reconcile/records.ts";
import { SOURCE_SCHEMAS } from "../../shared/sources/read.ts";
import { recordSchema, recordStatusSchema } from "../../shared/state/record.ts";
import { WORKLOAD_KINDS } from "../../shared/workloads/kinds.ts";
import { workloadSchema } from "../../shared/workloads/workload.ts";
import fixture from "../fixtures/record-v1alpha1.json" with { type: "json" };
import { decideLazily, NOW, snapshot } from "../support/snapshots.ts";

// The fixture is a frozen Deployment and its record. It has rolled for secret/db, is owed a change of
// configmap/settings, ignores secret/noisy, and has lost secret/vault. Never edit it: if this test fails, an upgrade
// would forget what the records know.

const thaw = ({ workload }) => delete workload.metadata.annotations["reroll.dev/frozen"];

/** Wipes the workload's labels, makes the edits, and decides. */
async function afterWipe(...edits) {
  const { workload, record, sources } = structuredClone(fixture);
  const [db, settings, noisy] = sources;
  workload.metadata.labels = {};
  for (const edit of edits) edit({ workload, sources, db, settings, noisy });
  const key = { bytes: Buffer.from(fixture.key, "base64"), createdAt: 0 };
  const context = { api: { now: () => NOW }, options: { settle: 0 }, keys: { cached: async () => key } };
  const reads = {
    source: async (_namespace, { kind, name }) => {
      const found = sources.find((each) => each.kind === kind && each.metadata.name === name);
      return { source: found && SOURCE_SCHEMAS[kind].parse(found), seenAt: 0, earlierSeenAt: null };
    },
    freshKey: async () => key,
    record: async () => recordSchema.parse(record),
    namespaces: { get: async () => undefined },
  };
  const observed = await observe(context, reads, workloadSchema(WORKLOAD_KINDS[0]).parse(workload));
  const decision = decideLazily({ ...observed.snapshot, evidence: snapshot().evidence });
  return { decision, dependencies: observed.snapshot.dependencies };
}

test("a record in v1alpha1 is found by its name, and read whole", () => {
  const { record, workload } = fixture;
  expect(recordName(workload.kind, workload.metadata.name, workload.metadata.uid)).toBe(record.metadata.name);
  expect(z.encode(recordStatusSchema, recordSchema.parse(record).status)).toEqual(record.status);
});

test("it puts wiped labels back as they were, and the roll still waits", async () => {
  const { decision } = await afterWipe();
  expect(decision).toMatchObject({ action: "wait", reason: "Frozen", sources: ["configmap/settings"] });
  expect(decision.labels).toEqual(fixture.workload.metadata.labels);
});

test("a thaw rolls for the owed change, whose keys and user are still known", async () => {
  const { decision, dependencies } = await afterWipe(thaw);
  expect(decision).toMatchObject({ action: "roll", sources: ["configmap/settings"] });
  expect(dependencies.find(({ source }) => source === "configmap/settings")).toMatchObject({
    changes: { added: ["extra"], changed: ["mode"], removed: [] },
    actor: "ci-bot",
  });
});

const takeBack = ({ settings }) => Object.assign(settings, { data: { mode: "one", host: "a", skip: "2" } });
const vault =
  (token) =>
  ({ sources, db }) =>
    sources.push({ ...db, metadata: { ...db.metadata, name: "vault" }, data: { token: btoa(token) } });

test.for([
  ["nothing more", () => {}, []],
  ["a new password", ({ db }) => Object.assign(db.data, { password: btoa("three") }), ["secret/db"]],
  ["the lost source's return with the same value", vault("1"), []],
  ["the lost source's return with a new value", vault("2"), ["secret/vault"]],
  [
    "a new value in the source that is no longer ignored",
    ({ noisy }) => {
      noisy.metadata.annotations = {};
      noisy.data.token = btoa("2");
    },
    ["secret/noisy"],
  ],
])("with the owed change taken back, its baselines tell %s", async ([, edit, sources]) => {
  const { decision } = await afterWipe(thaw, takeBack, edit);
  expect(decision.action === "roll" ? decision.sources : []).toEqual(sources);
});
