import { Command } from "commander";
import type { Decision } from "../shared/decision/decide.ts";
import { describeOutcome } from "../shared/decision/reasons.ts";
import { RerollError } from "../shared/errors.ts";
import { describeOptIn } from "../shared/policy/policy.ts";
import { runBatch } from "../shared/reconcile/batch.ts";
import { createContext, type JournalEntry } from "../shared/reconcile/context.ts";
import { SWEEP } from "../shared/reconcile/event.ts";
import { isLabelled } from "../shared/reconcile/subject.ts";
import { checkOf } from "../shared/reconcile/tasks.ts";
import { workloadId } from "../shared/workloads/workload.ts";
import { type LookupFlags, namedWorkloads, openLookup, withLookupFlags } from "./lookup/cluster.ts";
import { answer, finish, note, printTable, warningsOnly } from "./lookup/output.ts";
import { bundleNames, syncBundles } from "./lookup/sync-bundles.ts";

type Result = Pick<Decision, "action" | "reason"> &
  Record<"namespace" | "workload" | "write" | "detail", string>;

async function sync(
  names: string[],
  flags: LookupFlags & { force?: boolean; dryRun?: boolean },
): Promise<number> {
  const bundles = bundleNames(names);
  if (bundles.length > 0) return syncBundles(bundles, flags);
  const { force = false, dryRun = false } = flags;
  if (force && names.length === 0)
    throw new RerollError("--force needs the workloads by name, such as deployment/api.");
  const { lookup, ...place } = await openLookup(flags);
  const all = await lookup.list(place.scope, await namedWorkloads(names, place));
  const subjects = all.filter(
    ({ workload, optIn }) => names.length > 0 || optIn.enabled || isLabelled(workload),
  );
  const outsider = subjects.find(({ optIn }) => force && !optIn.enabled);
  if (outsider)
    throw new RerollError(
      `${workloadId(outsider.workload)} is not opted in: ${describeOptIn(outsider.optIn)}.`,
    );
  // A second key would relabel the workloads, and lose the changes that their baselines show.
  if (lookup.noKey && subjects.some(({ workload }) => isLabelled(workload)))
    throw new RerollError(`Cannot sync, since ${lookup.noKey}.`);

  const results = new Map<string, Result>();
  const journal = ({ workload, decision, write }: JournalEntry): void => {
    const earlier = results.get(workload.uid);
    if (write.result === "lost-race" || (earlier?.action === "roll" && decision.action !== "roll")) return;
    const { action, reason } = decision;
    const id = workloadId(workload);
    results.set(workload.uid, {
      namespace: workload.namespace,
      workload: id,
      action,
      reason,
      write: write.result,
      detail: describeOutcome(decision),
    });
  };
  const context = createContext(
    place.transport,
    { ...flags, namespaces: [], inferAll: true, dryRun },
    { log: warningsOnly(), journal },
  );
  const checks = subjects.map(({ workload }) => ({ ...checkOf(workload.via ?? workload), forced: force }));
  const { unfinished } = await runBatch(context, { type: SWEEP, data: { namespace: place.scope } }, checks);

  const done = subjects.flatMap(({ workload }) => results.get(workload.metadata.uid) ?? []);
  answer(flags.output, done, () => {
    const rows = done.map((each) => [each.namespace, each.workload, each.action, each.write, each.detail]);
    if (rows.length > 0) printTable([["NAMESPACE", "WORKLOAD", "ACTION", "WRITE", "DETAIL"], ...rows]);
    else if (subjects.length === 0) note("No workload is opted in here.");
  });
  if (
    unfinished.some(({ error }) => error) ||
    done.length < subjects.length ||
    done.some(({ write }) => write === "failed")
  )
    return 2;
  return force && done.some(({ action }) => action !== "roll") ? 1 : 0;
}

export function command(): Command {
  const base = new Command("sync")
    .description("check workloads again now, with your own credentials")
    .argument("[workload...]", "such as deploy/api or bundle/shop; all tracked workloads unless named")
    .option("--force", "roll even if nothing has changed")
    .option("--dry-run", "show what would be done, and write nothing");
  return withLookupFlags(base).action((names, flags) => finish(() => sync(names, flags)));
}
