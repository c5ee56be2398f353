import type { Command } from "commander";
import { RerollError } from "../shared/errors.ts";
import { stateOf } from "../shared/facts/tracked.ts";
import { unless } from "../shared/kube/api-error.ts";
import { indexLabel } from "../shared/record/index-labels.ts";
import { readSourceRecord } from "../shared/record/source-store.ts";
import { listRecords } from "../shared/record/store.ts";
import { readSourceVersion } from "../shared/sources/read.ts";
import { sourceId } from "../shared/sources/source.ts";
import { defineCommand } from "./command.ts";
import { connect } from "./lookup/cluster.ts";
import { onEachCluster } from "./lookup/contexts.ts";
import { type LookupFlags, withLookupFlags } from "./lookup/flags.ts";
import { answer, finish, print } from "./lookup/output.ts";
import { oneSource, requestFor, requestOfSource, whoAmI } from "./lookup/requests.ts";

async function vouch(words: string[], flags: LookupFlags): Promise<number> {
  const source = oneSource(words);
  const { context, namespace } = await connect(flags);
  const { api, records } = context;
  const id = sourceId(source);
  const ref = { namespace, source: id };
  const [own, consumers, exists] = await Promise.all([
    readSourceRecord(api, ref),
    listRecords(records, { namespace, selector: indexLabel(source) }),
    unless([403], readSourceVersion(api, namespace, source).then(Boolean)),
  ]);
  if (exists === false && !own && consumers.length === 0)
    throw new RerollError(`There is no ${id} in namespace ${namespace}.`);

  const at = Math.max(api.now(), own?.status?.copiedAt ?? 0);
  await requestOfSource(api, ref, { vouch: { by: await whoAmI(api), at } });
  const doubted = consumers.filter((record) => {
    const { cached, unproven } = stateOf(record).nodeCopies;
    return [cached, unproven].some((each) => each?.causes.includes(id));
  });
  for (const record of doubted) await requestFor(api, record, "vouch", id);
  const workloads = doubted.map(({ workload }) => workload);
  const whose = workloads.length > 0 ? ` of ${workloads.join(", ")}` : "";
  answer(flags.output, { ...ref, workloads }, () =>
    print(`On your word, no node${whose} keeps an earlier copy of ${id}.`),
  );
  return 0;
}

export function command(): Command {
  const base = defineCommand(
    "vouch",
    "give your word that no node keeps an earlier, immutable copy of a source",
    ["reroll vouch secret/db"],
  ).argument("<source...>", "such as secret/db");
  return withLookupFlags(base, { fleet: true }).action((words, flags) =>
    finish(() => onEachCluster(flags, (each) => vouch(words, each))),
  );
}
