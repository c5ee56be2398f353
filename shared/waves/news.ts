import { describeReason } from "../decision/reasons.ts";
import { reload } from "../decision/strategies/reload.ts";
import type { Milestone, WorkloadName } from "../record/record.ts";
import type { SourceChange } from "../record/source-record.ts";
import { describeHalt } from "../record/source-record.ts";
import type { Situation } from "./admit.ts";
import { concerned } from "./change.ts";
import type { Consumer } from "./consumer.ts";
import { haltOn } from "./halts.ts";
import { ONE_WRITE } from "./identity.ts";

/** Something that people want to be told of a change, once. `tag` stands for it in the change's `told`. */
export interface News extends Milestone {
  workload: WorkloadName;
  tag: string;
}

/** Of these, a shared source's own record tells, and not that of each copy. */
export const ACROSS_NAMESPACES: Milestone["kind"][] = ["rolled", "failed", "halted", "completed"];

/** What has become of a change, and has not been told yet. Each names one workload, however many it is true of. */
export function newsOf(
  { queue, consumers, halts, now }: Omit<Situation, "promoted">,
  change: SourceChange,
): News[] {
  const { source = "", name, hasShared } = queue;
  const { id, keys, actor, manager, total, waves, state, told } = change;
  const all = concerned(consumers, source, change);
  const news: News[] = [];
  const tell = (
    kind: Milestone["kind"],
    reason: string,
    about: Consumer | undefined,
    detail: string,
    more: Partial<News> = {},
  ): void => {
    // A change can take in several writes. The trace is that of the one which this workload gets.
    const trace = (about?.change?.keys !== keys && about?.change?.trace) || change.trace;
    const changes = [{ source, keys, actor, manager, trace }];
    if (about?.name)
      news.push({
        kind,
        reason,
        at: now,
        workload: about.name,
        sources: [source],
        detail,
        changes,
        actor,
        trace,
        tag: kind,
        ...more,
      });
  };
  const andOthers = ({ length }: Consumer[]): string =>
    length > 1 ? `, as for ${length - 1} more of its consumers` : "";

  const rolled = all
    .filter(({ owes, gotAt, state }) => owes.length === 0 && state.recentRolls.includes(gotAt))
    .sort((a, b) => a.gotAt - b.gotAt);
  const spread = total > 1 ? `, and goes to ${total} consumers${waves > 1 ? ` in ${waves} waves` : ""}` : "";
  const first = rolled.find(({ forced, gotAt }) => !forced && gotAt >= change.since - ONE_WRITE);
  tell(
    "rolled",
    "Changed",
    first,
    `${source} changed${spread}`,
    first?.reloaded ? { did: reload.words.did } : {},
  );
  for (const halt of halts.filter(({ ended, uid }) => !ended && uid)) {
    const culprit = consumers.find(({ uid }) => uid === halt.uid);
    const held = all.filter((each) => haltOn(each, [halt])).length;
    const failure = describeReason({ reason: "Failed", sources: [source], on: halt.cause });
    if (culprit?.slot?.phase === "Failed")
      tell("failed", "Failed", culprit, failure, { tag: `failed ${halt.at}` });
    const advice = `Fix the value, or run reroll resume ${source} -n ${halt.namespace}`;
    if (held > 0)
      tell("halted", "Failed", culprit, `${failure}. That halts ${held} more of its consumers. ${advice}`, {
        tag: `halted ${halt.at}`,
      });
  }
  for (const halt of halts.filter(
    ({ ended, asked, cluster, at }) => (asked || cluster) && !ended && at >= change.since,
  )) {
    const detail = `the change to ${source} is halted, since ${describeHalt(halt, queue.namespace)}. Fix the value, or run reroll resume ${source}`;
    tell("halted", "Failed", rolled[0] ?? all[0], detail, {
      tag: `asked ${halt.at}`,
      did: rolled[0] ? "Halted after" : "Halted before",
    });
  }
  const flawed = all.filter(
    ({ state: { change } }) => change.gate?.reason === "Malformed" && change.gate.other === source,
  );
  const flaw = describeReason({
    reason: "Malformed",
    sources: [source],
    on: flawed[0]?.state.change.gate?.on,
  });
  tell("held", "Malformed", flawed[0], flaw, { tag: `malformed ${id}` });
  const held = all.filter(({ owes, state }) => owes.length > 0 && state.change.phase === "Held");
  tell(
    "held",
    "Missing",
    held[0],
    `${describeReason({ reason: "Missing", sources: [`${source}, or a key of it,`] })}${andOthers(held)}`,
  );
  const asking = all.filter(
    ({ owes, state }) => owes.length > 0 && state.change.gate?.reason === "AwaitingApproval",
  );
  const awaits = `${describeReason({ reason: "AwaitingApproval", sources: [source] })}${andOthers(asking)}`;
  tell(
    "awaiting-approval",
    "AwaitingApproval",
    asking[0],
    `${awaits}. Run reroll approve ${source} -n ${queue.namespace} --change ${id}`,
    { change: id, tag: `approval ${id}` },
  );
  if (state === "done" && total > 1)
    tell("completed", "Completed", rolled.at(-1), `all ${total} consumers have the change to ${source}`);

  const isOurs = ({ kind, tag }: News): boolean =>
    name === source
      ? (consumers.length > 1 || tag.startsWith("asked")) && !(hasShared && ACROSS_NAMESPACES.includes(kind))
      : ACROSS_NAMESPACES.includes(kind);
  return news.filter((each) => isOurs(each) && !told.includes(each.tag));
}
