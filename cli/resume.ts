import type { Command } from "commander";
import { RerollError } from "../shared/errors.ts";
import { stateOf } from "../shared/facts/tracked.ts";
import { unless } from "../shared/kube/api-error.ts";
import type { Context } from "../shared/reconcile/context.ts";
import { indexLabel } from "../shared/record/index-labels.ts";
import type { WorkloadRecord } from "../shared/record/record.ts";
import { openHalts, SHARED } from "../shared/record/source-record.ts";
import { readSourceRecord } from "../shared/record/source-store.ts";
import type { State } from "../shared/record/state.ts";
import { halts } from "../shared/record/state.ts";
import { listRecords } from "../shared/record/store.ts";
import type { SourceRef } from "../shared/sources/source.ts";
import { sourceId } from "../shared/sources/source.ts";
import { defineCommand } from "./command.ts";
import { connect } from "./lookup/cluster.ts";
import { onEachCluster } from "./lookup/contexts.ts";
import { type LookupFlags, withLookupFlags } from "./lookup/flags.ts";
import { answer, count, finish, print } from "./lookup/output.ts";
import { oneSource, requestFor, requestOfSource, whoAmI } from "./lookup/requests.ts";

interface Resumed {
  /** The workloads that had failed, and those that were halted. */
  failed: string[];
  halted: string[];
  /** Those that were held, since a value was not well formed. */
  held: string[];
  /** `reroll fail` had halted it. */
  asked?: true;
  /** The halt was that of a shared source, and has ended in every namespace. */
  shared?: true;
}

async function resume(context: Context, namespace: string, source: SourceRef): Promise<Resumed> {
  const { api, records, options } = context;
  const id = sourceId(source);
  const [ownRef, sharedRef] = [
    { namespace, source: id },
    { namespace: options.keyNamespace, source: SHARED + id },
  ];
  const [own, ofAll, here] = await Promise.all([
    readSourceRecord(api, ownRef),
    unless([403], readSourceRecord(api, sharedRef)),
    listRecords(records, { namespace, selector: indexLabel(source) }),
  ]);
  const [ownHalts = [], sharedHalts = []] = [own, ofAll].map((record) => record && openHalts(record));

  const isHalted = ({ change }: State): boolean =>
    change.gate?.reason === "Halted" && change.pending?.causes.includes(id) === true;
  const isHaltedFromAfar = (record: WorkloadRecord): boolean =>
    isHalted(stateOf(record)) && /^\S+ in namespace /.test(stateOf(record).change.gate?.on ?? "");
  if (sharedHalts.length === 0 && here.some(isHaltedFromAfar))
    throw new RerollError(
      `All namespaces share the halt of ${id}. Ending it takes access to the SourceRecords in reroll's namespace (--key-namespace ${options.keyNamespace}).`,
    );
  const everywhere =
    sharedHalts.length > 0
      ? await unless([403], listRecords(records, { selector: indexLabel(source) }))
      : undefined;
  const elsewhere = (everywhere ?? []).filter(
    (each) => each.metadata.namespace !== namespace && isHaltedFromAfar(each),
  );
  const those = (applies: (state: State) => boolean | undefined): WorkloadRecord[] =>
    here.filter((each) => applies(stateOf(each)));
  const failed = those(({ slot, kept }) => (halts(slot) && slot.causes.includes(id)) || kept.includes(id));
  const halted = [...those(isHalted), ...elsewhere];
  const held = those(({ change }) => change.gate?.reason === "Malformed" && change.gate.other === id);
  const seen = held.map((each) => stateOf(each).timelines[id]?.since ?? 0);

  const order = {
    resume: {
      by: await whoAmI(api),
      at: Math.max(api.now(), ...seen, ...[...ownHalts, ...sharedHalts].map(({ at }) => at)),
    },
  };
  if (sharedHalts.length > 0) await requestOfSource(api, sharedRef, order);
  if (ownHalts.length + failed.length + halted.length + held.length > 0)
    await requestOfSource(api, ownRef, order);
  for (const record of failed) await requestFor(api, record, "resume", id);
  const names = (among: WorkloadRecord[]): string[] =>
    among.map(
      ({ metadata, workload }) =>
        (metadata.namespace === namespace ? "" : `${metadata.namespace}/`) + workload,
    );
  return {
    failed: names(failed),
    halted: names(halted),
    held: names(held),
    ...(ownHalts.some(({ asked }) => asked) && { asked: true }),
    ...(sharedHalts.length > 0 && { shared: true }),
  };
}

export async function run(words: string[], flags: LookupFlags): Promise<number> {
  const source = oneSource(words);
  const { context, namespace } = await connect(flags);
  const id = sourceId(source);
  const resumed = await resume(context, namespace, source);
  const { failed, halted, held, shared, asked } = resumed;
  const wasHalted = failed.length + halted.length + held.length > 0 || shared || asked;
  if (!wasHalted) throw new RerollError(`No rollout of ${id} is halted in namespace ${namespace}.`);
  answer(flags.output, { namespace, source: id, ...resumed }, () => {
    const waiting = halted.length + held.length;
    const despite = failed.length > 0 ? `, although ${failed.join(", ")} had failed or was taken back` : "";
    print(
      `The rollout of ${id} ${waiting > 0 ? `goes on to ${count(waiting, "workload")}` : "is no longer halted"}${shared ? " in all namespaces" : ""}${despite}.`,
    );
  });
  return 0;
}

export function command(): Command {
  const base = defineCommand("resume", "let a source's halted or held change go on", [
    "reroll resume secret/db",
  ]).argument("<source...>", "such as secret/db");
  return withLookupFlags(base, { fleet: true }).action((words, flags) =>
    finish(() => onEachCluster(flags, (each) => run(words, each))),
  );
}
