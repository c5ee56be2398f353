import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { parseAllDocuments } from "yaml";
import { z } from "zod";
import { recordSchema, statusSchema } from "../../shared/record/record.ts";
import { requestsSchema } from "../../shared/record/requests.ts";
import { sourceSpecSchema, sourceStatusSchema } from "../../shared/record/source-record.ts";
import fixture from "../fixtures/record-format-2.json" with { type: "json" };
import { decideOn } from "../support/stored.ts";

const fieldsOf = ({ properties = {}, items, anyOf = [], oneOf = [] }, path) => [
  ...Object.entries(properties).flatMap(([name, each]) => [
    `${path}.${name}`,
    ...fieldsOf(each, `${path}.${name}`),
  ]),
  ...[...anyOf, ...oneOf, ...(items ? [items] : [])].flatMap((each) => fieldsOf(each, path)),
];

const OF_OLD_DEPENDENCIES = ["absence", "absence.since", "absence.template"];

const [crd, sourceCrd] = parseAllDocuments(readFileSync("infra/chart/files/record-crd.yaml", "utf8")).map(
  (each) => each.toJS({ maxAliasCount: -1 }),
);

test("the CRD of SourceRecords has just the fields that the code writes", () => {
  const written = z.object({ source: z.string(), spec: sourceSpecSchema, status: sourceStatusSchema });
  expect(fieldsOf(sourceCrd.spec.versions[0].schema.openAPIV3Schema, "").sort()).toEqual(
    fieldsOf(z.toJSONSchema(written), "").sort(),
  );
});

test("the CRD has just the fields that the code writes, and those that version 0.1 needs", () => {
  const written = z.object({ workload: z.string(), spec: requestsSchema, status: statusSchema });
  const inCode = fieldsOf(z.toJSONSchema(written, { unrepresentable: "any" }), "");
  expect(new Set(fieldsOf(crd.spec.versions[0].schema.openAPIV3Schema, ""))).toEqual(
    new Set([
      ...inCode,
      ".status.templateRolledAt",
      ...OF_OLD_DEPENDENCIES.map((field) => `.status.dependencies.${field}`),
    ]),
  );
});

// The fixture is a Deployment that has rolled, and whose next change is approved and frozen. Never edit it.
test("a record in format 2 is read whole, and its roll goes ahead at a thaw", async () => {
  const { spec, status } = recordSchema.parse(fixture.record);
  expect([z.encode(requestsSchema, spec), z.encode(statusSchema, status)]).toEqual([
    fixture.record.spec,
    fixture.record.status,
  ]);
  expect((await decideOn(fixture)).reason).toBe("Frozen");
  const thaw = ({ workload }) => delete workload.metadata.annotations["reroll.dev/frozen"];
  expect(await decideOn({ ...fixture, evidence: { pods: null } }, thaw)).toMatchObject({
    action: "roll",
    sources: ["secret/db"],
  });
});
