import type { DependencyState } from "../facts.ts";
import { causesOf, type Situation, sourcesOf } from "../situation.ts";
import type { Gate } from "./gate.ts";

/** Whether a change is to one of the keys of the last roll. It may be, where the record cannot tell. */
function touchesAgain({ record }: Situation, { source, changes }: DependencyState): boolean {
  const last = record?.lastChanges?.find((each) => each.source === source)?.keys;
  const names = last?.split(", ").map((name) => name.replace(/^[-+]/, ""));
  return (
    !names ||
    !changes ||
    Object.values(changes)
      .flat()
      .some((key) => names.includes(key))
  );
}

/** An app that has refused a file runs on its old config, and would not start on the new one. */
export const refusedReload: Gate<Record<never, never>, "ReloadRefused"> = {
  settings: {},
  read: () => ({}),
  reasons: {
    ReloadRefused: {
      words:
        "… changed, but the pods have refused §, and might not start on it. Fix that first, or run reroll sync --force",
      warning: true,
    },
  },
  check(situation, owed) {
    const { health, rollout } = situation.state;
    const refused = health.failure?.kind === "refused" ? causesOf(situation, rollout) : [];
    const mended = refused.some((each) => owed.includes(each) && touchesAgain(situation, each));
    const restarts = owed.some(({ restartsBecause }) => restartsBecause) || !situation.pacing.reload;
    return refused.length > 0 && restarts && !mended
      ? { reason: "ReloadRefused", on: sourcesOf(refused).join(", ") }
      : undefined;
  },
};
