import type { Checks, Failure, OpenRollout } from "../record/state.ts";
import { pollAt, SECOND } from "../time.ts";
import type { Facts } from "./facts.ts";
import type { AllEvidence, PodHealth } from "./inputs.ts";
import { ask } from "./questions.ts";

// What the app's own signals say of a soak.

/** Two give a rate, and by the third an alert rule has seen it. */
const LEAST_SCRAPES = 3;
/** After so many more, each pod has a newer sample than the one that showed trouble. */
const SCRAPES_TO_CONFIRM = 2;
const LONGEST_LOOK = 30 * SECOND;
const MOST_SUSPECTS = 10;

type Found = NonNullable<AllEvidence["checks"]>["found"][number];

export interface Checked {
  checks: Checks;
  /** The roll may not pass yet. */
  holds: boolean;
  failure?: Failure | undefined;
  due?: number | undefined;
}

function describe({ name, value }: Found): string {
  return value === undefined ? `the alert ${name} is firing` : `the check ${name} gives ${value}`;
}

function describeDoubt(found: Found): string {
  if (found.early === "pending") return `the alert ${found.name} is pending`;
  const name = found.value === undefined ? `the alert ${found.name}` : `the check ${found.name}`;
  return `${name} ${found.early ? "still shows the trouble of the roll before" : "shows trouble, which may pass"}`;
}

/** Judges the pods that are up, and whose soak is to `end`. */
export function judgeChecks(facts: Facts, { at }: OpenRollout, pods: PodHealth[], end: number): Checked {
  const { state, pacing, now } = facts;
  const { before, checks: earlier = { suspects: [] } } = state.health;
  const names = pods.map(({ name }) => name);
  const answer = ask(facts, {
    evidence: "checks",
    pods: names,
    since: end - pacing.soak,
    before,
    rolledAt: at,
  });
  if (!answer) return { checks: earlier, holds: true };

  const isOver = now >= end;
  const pause = Math.min(Math.max(pacing.soak / 3, SECOND), LONGEST_LOOK);
  if (answer.unanswered)
    return {
      checks: {
        suspects: earlier.suspects,
        blind: earlier.blind,
        ...(isOver && { open: answer.unanswered, unanswered: true }),
      },
      holds: true,
      due: Math.min(pollAt(now, end, pause), now + 2 * LONGEST_LOOK),
    };

  // What has neither cleared nor got worse by then is taken as it is.
  const isOverdue = now >= end + pacing.progressDeadline;
  const { scrapes, found, excused = [] } = answer;
  const troubles = found
    .filter(({ early }) => !early || (isOverdue && early === "lingering"))
    .slice(0, MOST_SUSPECTS);
  const suspects = troubles.map(
    ({ name }) =>
      earlier.suspects.find((each) => each.name === name) ?? { name, since: now, scrapes: scrapes ?? 0 },
  );
  const lasting = suspects.findIndex(
    (each, i) =>
      now >=
        each.since +
          Math.max(
            Math.min(pacing.soak, LONGEST_LOOK),
            Math.min(troubles[i]?.range ?? 0, pacing.progressDeadline),
          ) &&
      (scrapes === undefined || scrapes >= each.scrapes + SCRAPES_TO_CONFIRM || isOverdue),
  );
  const confirmed = troubles[lasting];
  if (confirmed) {
    const failure: Failure = {
      kind: "check",
      count: 0,
      total: pods.length,
      exitCode: 0,
      excused: false,
      detail: describe(confirmed),
    };
    return { checks: { suspects }, holds: true, failure };
  }

  const doubt = troubles[0] ?? (isOverdue ? undefined : found[0]);
  const isUnseen = !isOverdue && scrapes !== undefined && scrapes < LEAST_SCRAPES;
  const open = doubt
    ? describeDoubt(doubt)
    : isUnseen && "Prometheus has not scraped the pods often enough yet";
  const blind =
    earlier.blind ??
    (excused.length > 0
      ? `${excused.join(", ")} found the same trouble before the roll`
      : scrapes === undefined &&
        "Prometheus has no series named up with the labels namespace and pod for this workload");
  // The roll must not pass before its Warning has gone out.
  const isNews = Boolean(blind) && !earlier.blind;
  return {
    checks: { suspects, ...(blind && { blind }), ...(isOver && open && { open }) },
    holds: Boolean(open) || isNews,
    due: isNews && isOver ? now : now + pause,
  };
}
