import * as z from "zod";
import { isNamespaceName, isObjectName } from "../kube/resources.ts";
import { BUNDLE } from "../names.ts";
import { PROVIDER_CLASS, SOURCE_KINDS, SOURCE_RESOURCES } from "../sources/source.ts";
import { workloadId } from "../workloads/workload.ts";

export const SOURCE_CHANGED = "dev.reroll.source.changed";
export const WORKLOAD_CHANGED = "dev.reroll.workload.changed";
export const BUNDLE_CHANGED = "dev.reroll.bundle.changed";
export const SWEEP = "dev.reroll.sweep";

const namespace = z.string().refine(isNamespaceName, "not a valid namespace name");
const name = z.string().refine(isObjectName, "not a valid object name");
const kind = { apiVersion: z.string().max(320), kind: z.string().regex(/^\w{1,63}$/) };

/** The data of each event type. Other fields are dropped. */
export const EVENT_DATA = {
  [SOURCE_CHANGED]: z
    .object({ apiVersion: z.string(), kind: z.enum([...SOURCE_KINDS, PROVIDER_CLASS]), namespace, name })
    .refine(({ apiVersion, kind }) => apiVersion === SOURCE_RESOURCES[kind].apiVersion, {
      path: ["apiVersion"],
      message: "not that of its kind",
    }),
  [WORKLOAD_CHANGED]: z.object({ ...kind, namespace, name }),
  [BUNDLE_CHANGED]: z.object({
    apiVersion: z.literal(BUNDLE.apiVersion),
    kind: z.literal(BUNDLE.kind),
    namespace,
    name,
  }),
  [SWEEP]: z
    .object({
      namespace: namespace.optional(),
      /** Check only the workloads that are marked as pending or rolling. */
      pending: z.boolean().optional(),
      /** Go on with one list that an earlier event left unfinished: of this kind, with this selector, from this token. */
      cursor: z
        .object({ ...kind, label: z.string().max(512).optional(), token: z.string().max(2048).optional() })
        .optional(),
    })
    .nullish()
    .transform((data) => data ?? {}),
};

export type EventType = keyof typeof EVENT_DATA;

/** An event says where to look, and no more. */
export type RerollEvent = {
  [T in EventType]: {
    type: T;
    data: z.infer<(typeof EVENT_DATA)[T]>;
    /** Who made the change, according to the sender. It is reported, and decides nothing. */
    actor?: string | undefined;
    /** The bridge's hint at a source's consumers. It saves reads, and decides nothing. */
    consumers?: string | undefined;
    /** The CloudEvent or audit record that it came as, for the journal. */
    origin?: { id: string; source: string; time?: string | undefined } | undefined;
  };
}[EventType];

export type EventOf<T extends EventType> = Extract<RerollEvent, { type: T }>;

/** What an event is about, such as `shop/secret/db`. Events with the same subject are interchangeable. */
export function subjectOf({ type, data }: RerollEvent): string {
  if (type !== SWEEP) return `${data.namespace}/${workloadId(data)}`;
  const list = data.cursor && workloadId({ ...data.cursor, name: data.cursor.label ?? "*" });
  return `${data.namespace ?? "*"}/${list ?? (data.pending ? "pending" : "*")}`;
}

/** The last event about each subject. */
export function distinct(events: RerollEvent[]): RerollEvent[] {
  return [...new Map(events.map((event) => [subjectOf(event), event])).values()];
}
