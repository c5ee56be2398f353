import { BUNDLES, groupOf, NAMESPACES } from "../../kube/resources.ts";
import { BUNDLE } from "../../names.ts";
import { type RerollEvent, SWEEP } from "../../reconcile/event.ts";
import { SOURCE_KINDS, SOURCE_RESOURCES } from "../../sources/source.ts";
import type { KindTable } from "../../workloads/kinds.ts";
import { eventForWrite, makeEvent } from "../translate.ts";

/** A request that succeeded and was no dry run. It is all that is kept of an audit record. */
export interface AuditedRequest {
  verb: string;
  /** Empty for the core group. */
  group: string;
  resource: string;
  subresource: string | undefined;
  namespace: string | undefined;
  name: string | undefined;
  actor: string | undefined;
  id: string | undefined;
  time: string | undefined;
}

const WRITES = ["create", "update", "patch", "delete", "deletecollection"];

const KINDS = [
  ...SOURCE_KINDS.map((kind) => ({ kind, ...SOURCE_RESOURCES[kind] })),
  { kind: "Namespace", ...NAMESPACES },
  { ...BUNDLE, ...BUNDLES },
];

export function eventForRequest(request: AuditedRequest, kinds: KindTable): RerollEvent | undefined {
  const { verb, group, resource, namespace, name, actor } = request;
  const rows = [...KINDS, ...kinds.rows.filter((each) => !each.onlyReferenced)];
  const row = rows.find((each) => each.plural === resource && groupOf(each) === group);
  if (!row || request.subresource || !WRITES.includes(verb)) return undefined;
  // A new namespace is empty.
  if (row.kind === "Namespace" && (verb === "create" || !name)) return undefined;
  // `generateName` and `deletecollection` leave no name in the record.
  if (!name || verb === "deletecollection") return makeEvent(SWEEP, { namespace: namespace ?? "" }, actor);
  return eventForWrite(
    kinds,
    { apiVersion: row.apiVersion, kind: row.kind, namespace, name },
    verb === "delete",
    actor,
  );
}
