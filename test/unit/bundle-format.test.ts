import { expect, test } from "vitest";
import { bundleSchema, isReady } from "../../shared/bundles/bundle.ts";
import { entriesOf } from "../../shared/bundles/entries.ts";
import { specHash } from "../../shared/index.ts";
import fixture from "../fixtures/bundle-v1alpha1.json" with { type: "json" };

// The fixture is a Bundle as the API server stored it after a pass. Never edit it: if this test
// fails, an upgrade would rewrite objects or forget what it has to prune.

const bundle = bundleSchema.parse(fixture.bundle);

test("a stored Bundle is still ready, and its hashes still match", () => {
  const applied = entriesOf(bundle, bundle.status.resources).filter(({ wish }) => wish === "apply");
  const key = Buffer.from(fixture.key, "base64");
  expect(applied.map(({ object }) => specHash(object, key))).toEqual(
    applied.map(({ row }) => row.applied.hash),
  );
  expect([applied.length, isReady(bundle)]).toEqual([2, true]);
});

test("its inventory still says what to prune", () => {
  const emptied = { ...bundle, spec: { ...bundle.spec, resources: [] } };
  expect(entriesOf(emptied, bundle.status.resources).map(({ wish, row }) => `${wish} ${row.kind}`)).toEqual([
    "drop Deployment",
    "drop Secret",
    "drop ConfigMap",
  ]);
});
