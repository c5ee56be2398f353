import { expect, test } from "vitest";
import { observe } from "../../shared/reconcile/observe.ts";
import { SOURCE_SCHEMAS } from "../../shared/sources/read.ts";
import { decodeBaseline } from "../../shared/state/decode.ts";
import { WORKLOAD_KINDS } from "../../shared/workloads/kinds.ts";
import { workloadSchema } from "../../shared/workloads/workload.ts";
import fixture from "../fixtures/labels-v1.json" with { type: "json" };
import { decideLazily, NOW, snapshot } from "../support/snapshots.ts";

// The fixture is a paused Deployment in the middle of a roll, as format 1 labelled it. Never edit it:
// if this test fails, an upgrade would restart workloads or miss their changes.

async function decideAfter(edit) {
  const { workload, sources } = structuredClone(fixture);
  const key = { bytes: Buffer.from(fixture.key, "base64"), createdAt: 0 };
  edit({ workload, db: sources[0], key });
  const source = async (_namespace, { kind, name }) => {
    const found = sources.find((each) => each.kind === kind && each.metadata.name === name);
    return { source: found && SOURCE_SCHEMAS[kind].parse(found), seenAt: 0, earlierSeenAt: null };
  };
  const context = { api: { now: () => NOW }, options: { settle: 0 }, keys: { cached: async () => key } };
  const round = {
    source,
    freshKey: async () => key,
    record: async () => undefined,
    namespaces: { get: async () => undefined },
  };
  const observed = await observe(context, round, workloadSchema(WORKLOAD_KINDS[0]).parse(workload));
  return decideLazily({ ...observed.snapshot, evidence: snapshot().evidence });
}

test("baselines in format 1 still match, and call for no write", async () => {
  const { labels } = fixture.workload.metadata;
  expect(await decideAfter(() => {})).toEqual({
    action: "skip",
    reason: "Stale",
    sources: ["secret/db"],
    labels,
  });
});

test("so does one that notes a doubt", async () => {
  const label = "secret.reroll.dev/db";
  const decision = await decideAfter(({ workload }) => {
    workload.metadata.labels[label] += "-tqle00";
  });
  expect(decodeBaseline(decision.labels[label]).doubtBefore).toBe(1798187040000);
});

test("they still show a change", async () => {
  const decision = await decideAfter(({ db }) => Object.assign(db.data, { password: btoa("other") }));
  expect(decision).toMatchObject({ reason: "Changed", sources: ["secret/db"] });
});

test("the rolling marker still knows the template that it replaced", async () => {
  const decision = await decideAfter(({ workload }) => delete workload.spec.template.metadata.annotations);
  expect(decision.reason).toBe("Reverted");
});

test("the pending marker still names its cause", async () => {
  const decision = await decideAfter(({ workload, key }) => {
    workload.metadata.labels["reroll.dev/pending"] = fixture.pending;
    key.bytes.fill(0);
  });
  expect(decision).toMatchObject({ reason: "WasPending", sources: ["secret/db"] });
});
