import { Counter, Gauge, Histogram, Registry } from "prom-client";
import type { Metrics } from "../../shared/metrics.ts";
import { SECOND } from "../../shared/time.ts";

const BUCKETS = [0.005, 0.025, 0.1, 0.5, 1, 2.5, 10, 30, 120];

/** The metrics, and their answer to `GET /metrics`. */
export function prometheus(): Metrics & { scrape(): Promise<Response> } {
  const registry = new Registry();
  const metric = (
    name: string,
    help: string,
    ...labelNames: string[]
  ): { name: string; help: string; labelNames: string[]; registers: Registry[] } => ({
    name: `reroll_${name}`,
    help,
    labelNames,
    registers: [registry],
  });
  const events = new Counter(metric("events_total", "Events received.", "type", "outcome"));
  const eventTime = new Histogram({
    ...metric("event_duration_seconds", "Time to handle an event, settling included.", "type"),
    buckets: BUCKETS,
  });
  const decisions = new Counter(metric("decisions_total", "Decisions made.", "action", "reason"));
  const calls = new Counter(
    metric("api_requests_total", "Requests to the API server.", "verb", "resource", "code"),
  );
  const callTime = new Histogram({
    ...metric("api_request_duration_seconds", "Time until the API server answers.", "verb"),
    buckets: BUCKETS,
  });
  const records = new Counter(metric("audit_records_total", "Audit records received.", "outcome"));
  const journal = new Counter(metric("journal_writes_total", "Attempts to write a record.", "outcome"));
  const notifications = new Counter(
    metric("notifications_total", "Attempts to send a notification.", "outcome"),
  );
  const pending = new Gauge(metric("pending_workloads", "Workloads whose roll is waiting."));
  const queue = new Gauge(metric("bridge_queue_depth", "Events that the bridge has yet to deliver."));
  const pendingByScope = new Map<string | undefined, number>();

  return {
    event(type, outcome, milliseconds) {
      events.inc({ type, outcome });
      if (milliseconds !== undefined) eventTime.observe({ type }, milliseconds / SECOND);
    },
    decision: (action, reason) => decisions.inc({ action, reason }),
    apiCall(verb, resource, code, milliseconds) {
      calls.inc({ verb, resource, code });
      callTime.observe({ verb }, milliseconds / SECOND);
    },
    auditRecords: (outcome, count) => records.inc({ outcome }, count),
    pending(namespace, count) {
      pending.inc(count - (pendingByScope.get(namespace) ?? 0));
      pendingByScope.set(namespace, count);
    },
    journal: (outcome) => journal.inc({ outcome }),
    notification: (outcome) => notifications.inc({ outcome }),
    queue: (depth) => queue.set(depth),
    scrape: async () =>
      new Response(await registry.metrics(), { headers: { "content-type": registry.contentType } }),
  };
}
