// What the server gives the page. Times are Unix milliseconds, and nothing here holds a source's value.

export const VERBS = ["approve", "resume", "promote", "freeze", "unfreeze", "undo"] as const;

/** What a button asks for. */
export interface Action {
  verb: (typeof VERBS)[number];
  cluster: string;
  namespace: string;
  /** Such as `secret/db`, `deployment/api` or `namespace/shop`. Empty for the whole cluster. */
  target: string;
  /** The change that the user has seen. Nothing is done to another. */
  change?: string | undefined;
  until?: string | undefined;
  reason?: string | undefined;
}

export interface Offer extends Action {
  label: string;
  effect: string;
  /** Those by which the command reaches the same cluster as the same user. */
  flags: string[];
  /** Why the button is off. */
  refusal?: string | undefined;
}

export interface ActionResult {
  ok: boolean;
  lines: string[];
}

export interface Where {
  cluster: string;
  namespace: string;
}

/** The first of `total` rows. */
export interface Some<T> {
  rows: T[];
  total: number;
}

export interface ClusterView {
  name: string;
  /** The one namespace that is shown, if not all are. */
  scope: string | undefined;
  /** Its records have been listed. */
  loaded: boolean;
  /** Why it cannot be followed, and since when. */
  problem: { text: string; since: number } | undefined;
  /** Why nothing may be rolling there. With `isDown`, there is evidence of that. */
  installation: { text: string; isDown: boolean } | undefined;
}

export interface FreezeView extends Where {
  /** As in an `Action`. */
  target: string;
  until?: number | undefined;
  reason?: string | undefined;
  by?: string | undefined;
  /** It is a label or an annotation, which no button ends. */
  isWritten: boolean;
  end?: Offer | undefined;
}

/** What each view has around it. */
export interface Frame {
  now: number;
  clusters: ClusterView[];
  freezes: Some<FreezeView>;
}

export type Standing = "done" | "failed" | "rolling" | "waiting";

export interface ChangeSummary extends Where {
  source: string;
  id: string;
  since: number;
  state: string;
  keys: string | undefined;
  author: string | undefined;
  trace: string | undefined;
  done: number;
  total: number;
  wave: number;
  waveCount: number;
  promoted: boolean;
  haltedBy: string | undefined;
  cause: string | undefined;
  waitsFor: string | undefined;
  /** It will not get further without a person. */
  isStuck: boolean;
  detail: string;
}

export interface ChangeRow extends ChangeSummary {
  waves: Record<Standing, number>[];
  /** How many of its consumers wait for an approval. */
  unapproved: number;
  /** The reasons for which its consumers wait or keep their older values, apart from the waves. */
  gates: string[];
}

export interface WorkloadRow extends Where {
  workload: string;
  state: string;
  reason: string;
  detail: string;
  since: number;
}

export interface Overview {
  changes: Some<ChangeRow>;
  troubled: Some<WorkloadRow>;
  /** Of all that there is, whatever the search. */
  counts: Record<"workloads" | "troubled" | "stopped" | "open", number>;
  offers: Offer[];
}

export interface Lane extends WorkloadRow {
  standing: Standing;
  /** When it rolled, and when that passed or failed. */
  start: number | undefined;
  end: number | undefined;
}

export interface PodView {
  name: string;
  /** Such as `ready`, or `exited 3 times, last with code 1`. */
  health: string;
  isWell: boolean;
  current: boolean;
  createdAt: number;
  values: { source: string; has: "present" | "older" | "unknown" | "unproven"; pin: string | undefined }[];
}

export interface RevisionView {
  number: number;
  name: string;
  current: boolean;
  /** It has run well, so an undo can go back to it. */
  passed: boolean;
  pins: string[];
}

export interface PodsView {
  pods: Some<PodView>;
  revisions: RevisionView[];
  /** Why they could not be read. */
  problem?: string;
}

export interface CheckView {
  workload: string;
  state: "failed" | "suspect" | "open" | "blind";
  text: string;
}

export interface Advice {
  text: string;
  command?: string | undefined;
}

export interface ChangeView {
  change: ChangeRow | undefined;
  waves: Some<Lane>[];
  failures: Some<WorkloadRow & { cause: string; pods: PodView[]; problem: string | undefined }>;
  checks: CheckView[];
  advice: Advice[];
  history: ChangeSummary[];
  /** Those that the change does not concern. */
  others: Some<WorkloadRow>;
  offers: Offer[];
}

export interface WorkloadView extends WorkloadRow, PodsView {
  dependencies: { source: string; keys: string[]; state: string; owed: string | undefined }[];
  pinnedSince: number | undefined;
  checks: CheckView[];
  advice: Advice[];
  rolls: {
    at: number;
    reason: string;
    outcome: string | undefined;
    approvedBy: string | undefined;
    changes: { source: string; keys: string | undefined; author: string | undefined }[];
  }[];
  offers: Offer[];
}

/** Who consumes what in one namespace. */
export interface GraphPart extends Where {
  sources: { source: string; state: string | undefined }[];
  workloads: Some<WorkloadRow & { sources: string[] }>;
}

export interface Views {
  changes: Overview;
  change: ChangeView;
  workloads: Some<WorkloadRow>;
  workload: WorkloadView;
  graph: Some<GraphPart>;
}

/** `missing` says why there is no `view`. */
export interface Answer<T> {
  frame: Frame;
  view?: T;
  missing?: string;
}

/** One decision on the page of `reroll replay --html`. */
export interface Decided
  extends Record<"time" | "namespace" | "workload" | "action" | "reason" | "detail" | "trigger", string> {
  cluster?: string | undefined;
  changes: { source: string; keys: string | null }[];
  sources: string[];
  actor?: string | undefined;
  write: { result: string; error?: string | undefined };
  differs?: { recorded: object; today: object };
  snapshot?: object;
}
