import type { Command } from "commander";
import pMap from "p-map";
import { describeOutcome } from "../shared/decision/reasons.ts";
import { RerollError } from "../shared/errors.ts";
import { describeOptIn } from "../shared/policy/policy.ts";
import { runBatch } from "../shared/reconcile/batch.ts";
import { createContext, type JournalEntry } from "../shared/reconcile/context.ts";
import { SWEEP } from "../shared/reconcile/event.ts";
import { isLabelled, type Subject } from "../shared/reconcile/subject.ts";
import { checkOf } from "../shared/reconcile/tasks.ts";
import { workloadId } from "../shared/workloads/workload.ts";
import { defineCommand } from "./command.ts";
import { namedWorkloads, openLookup, type Place } from "./lookup/cluster.ts";
import { type LookupFlags, withLookupFlags } from "./lookup/flags.ts";
import { CONCURRENCY } from "./lookup/lookup.ts";
import { answer, finish, note, printListing, warningsOnly } from "./lookup/output.ts";
import { PATIENCE, requestSync, type SyncResult } from "./lookup/request-sync.ts";
import { printNames } from "./lookup/status-table.ts";
import { bundleNames, syncBundles } from "./lookup/sync-bundles.ts";

type Flags = LookupFlags & { force?: boolean; dryRun?: boolean };

/** Does what a function would, with the user's own credentials. A workload that could not be checked has no result. */
async function syncHere(
  place: Place,
  subjects: Subject[],
  { force = false, dryRun = false }: Flags,
): Promise<SyncResult[]> {
  const results = new Map<string, SyncResult>();
  const journal = ({ workload, decision, write }: JournalEntry): void => {
    const earlier = results.get(workload.uid);
    if (write.result === "lost-race" || (earlier?.action === "roll" && decision.action !== "roll")) return;
    results.set(workload.uid, {
      namespace: workload.namespace,
      workload: workloadId(workload),
      action: decision.action,
      reason: decision.reason,
      write: write.result,
      detail: describeOutcome(decision),
    });
  };
  const options = { ...place.context.options, inferAll: true, dryRun };
  const context = createContext(place.transport, options, { log: warningsOnly(), journal });
  const checks = subjects.map(({ workload }) => ({ ...checkOf(workload.via ?? workload), forced: force }));
  const { unfinished } = await runBatch(context, { type: SWEEP, data: { namespace: place.scope } }, checks);
  const hasFailed = ({ namespace, workload }: SyncResult): boolean =>
    unfinished.some(
      ({ task, error }) =>
        error && task.job === "check" && task.namespace === namespace && workloadId(task) === workload,
    );
  return subjects
    .flatMap(({ workload }) => results.get(workload.metadata.uid) ?? [])
    .map((result) => (hasFailed(result) ? { ...result, write: "failed" } : result));
}

function syncByRequest(
  { context, installation }: Place,
  subjects: Subject[],
  { force = false, dryRun = false }: Flags,
): Promise<SyncResult[]> {
  const deadline = Date.now() + (installation?.ready === false ? 0 : PATIENCE);
  const asking = { ...context, options: { ...context.options, dryRun } };
  return pMap(subjects, ({ workload }) => requestSync(asking, workload, force, deadline), {
    concurrency: CONCURRENCY,
  });
}

async function sync(names: string[], flags: Flags): Promise<number> {
  const bundles = bundleNames(names);
  if (bundles.length > 0) return syncBundles(bundles, flags);
  const { force = false } = flags;
  if (force && names.length === 0 && !flags.selector)
    throw new RerollError("--force needs the workloads by name, such as deployment/api, or by --selector.");
  const { lookup, ...place } = await openLookup(flags);
  const all = await lookup.list(place.scope, await namedWorkloads(names, place), flags.selector);
  const subjects = all.filter(
    ({ workload, optIn }) => names.length > 0 || optIn.enabled || isLabelled(workload),
  );
  const outsider = subjects.find(({ optIn }) => force && !optIn.enabled);
  if (outsider)
    throw new RerollError(
      `${workloadId(outsider.workload)} is not opted in: ${describeOptIn(outsider.optIn)}.`,
    );
  // Anybody can make a Deployment that looks like an installation. So no write here uses a key that was merely found.
  const asks = lookup.keyForbidden || place.context.options.keyNamespace !== flags.keyNamespace;
  // A second key would relabel the workloads, and lose the changes that their baselines show.
  if (!asks && lookup.noKey && subjects.some(({ workload }) => isLabelled(workload)))
    throw new RerollError(`Cannot sync, since ${lookup.noKey}.`);

  const done = await (asks ? syncByRequest : syncHere)(place, subjects, flags);
  answer(flags.output, done, () => {
    const rows = done.map((each) => [each.namespace, each.workload, each.action, each.write, each.detail]);
    if (flags.output === "name") printNames(done, place);
    else if (rows.length > 0)
      printListing(flags, [["NAMESPACE", "WORKLOAD", "ACTION", "WRITE", "DETAIL"], ...rows]);
    else if (subjects.length === 0) note("No workload is opted in here.");
  });
  if (done.length < subjects.length || done.some(({ write }) => write === "failed")) return 2;
  const fallsShort = ({ action, reason, write }: SyncResult): boolean =>
    reason === "Requested" ? write !== "dry-run" : force && action !== "roll";
  return done.some(fallsShort) ? 1 : 0;
}

export function command(): Command {
  const base = defineCommand("sync", "check workloads again now, or restart them", [
    "reroll sync deploy/api --force",
  ])
    .argument("[workload...]", "such as deploy/api or bundle/shop; all tracked workloads unless named")
    .option("--force", "roll even if nothing has changed")
    .option("--dry-run", "show what would be done, and write nothing");
  return withLookupFlags(base, { formats: ["name"], across: true, selects: true, table: true }).action(
    (names, flags) => finish(() => sync(names, flags)),
  );
}
