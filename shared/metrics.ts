/** What the core counts. Every argument that becomes a label comes from a small, closed set. */
export interface Metrics {
  /** `type` is one of ours, or `other`. */
  event(type: string, outcome: "handled" | "failed" | "invalid" | "ignored", milliseconds?: number): void;
  decision(action: string, reason: string): void;
  /** `status` is 0 when there was no answer. */
  apiCall(verb: string, resource: string, status: number, milliseconds: number): void;
  auditRecords(outcome: "used" | "ignored" | "invalid", count: number): void;
  /** How many workloads have a roll waiting, in one of `--namespaces` or else in the cluster. */
  pending(namespace: string | undefined, count: number): void;
  journal(outcome: "written" | "failed" | "dropped"): void;
  notification(outcome: "sent" | "refused" | "failed" | "dropped"): void;
  queue(depth: number): void;
}

const ignore = (): void => undefined;

/** For hosts whose instances cannot be scraped. */
export const NO_METRICS: Metrics = {
  event: ignore,
  decision: ignore,
  apiCall: ignore,
  auditRecords: ignore,
  pending: ignore,
  journal: ignore,
  notification: ignore,
  queue: ignore,
};
