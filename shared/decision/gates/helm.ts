import { tagOf } from "../../state/causes.ts";
import { MINUTE } from "../../time.ts";
import { ask } from "../questions.ts";
import type { Gate } from "./gate.ts";

/** Twice Helm's own default timeout. A Helm that was killed leaves its release pending for ever. */
const LIMIT = 10 * MINUTE;

/** Helm writes a chart's sources before its workloads. A roll in between would pair the old image with the new config. */
export const helm: Gate<Record<never, never>, "ReleasePending"> = {
  settings: {},
  read: () => ({}),
  reasons: { ReleasePending: { words: "… changed, and waits for Helm to finish the release §" } },
  check(situation, owed) {
    const releases = [...new Set(owed.flatMap(({ release }) => release ?? []))];
    const pending = releases.length > 0 ? ask(situation, { evidence: "releases", releases }) : [];
    const first = pending?.find(({ startedAt }) => situation.now < startedAt + LIMIT);
    return (
      first && {
        reason: "ReleasePending",
        on: first.release,
        until: first.startedAt + LIMIT,
        other: tagOf(first.release),
      }
    );
  },
};
