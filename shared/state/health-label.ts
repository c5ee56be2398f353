import { SECOND } from "../time.ts";
import { FAILURE_KINDS, type Health, UNJUDGED } from "./state.ts";

// The label `reroll.dev/health`, which docs/internals/label-format.md describes.

const PHASES: Health["phase"][] = ["Starting", "Paused", "Soaking", "Failed"];

const packed = (...numbers: (number | boolean)[]): string =>
  numbers.map((each) => Math.ceil(Number(each)).toString(36)).join("-");
const unpacked = (text = ""): number[] => text.split("-").map((each) => Number.parseInt(each, 36) || 0);

function spell({ phase, time, soak, before, failure }: Health): string {
  const parts = [
    phase.toLowerCase(),
    packed(time / SECOND, soak / SECOND),
    packed(before.down, before.broken, before.crashing, before.failed),
  ];
  if (failure)
    parts.push(failure.kind, packed(failure.count, failure.total, failure.exitCode, failure.excused));
  return parts.join(".");
}

export function encodeHealth(health: Health): string | undefined {
  const text = spell(health);
  return text === spell(UNJUDGED) ? undefined : text;
}

export function decodeHealth(text = ""): Health {
  const [word, times, counts, cause, details] = text.split(".");
  const phase = PHASES.find((each) => each.toLowerCase() === word);
  const kind = FAILURE_KINDS.find((each) => each === cause);
  if (!phase || (phase === "Failed") !== Boolean(kind) || /[0-9a-z]{9}/i.test(text)) return UNJUDGED;
  const [time = 0, soak = 0] = unpacked(times);
  const [down = 0, broken = 0, crashing = 0, failed] = unpacked(counts);
  const [count = 0, total = 0, exitCode = 0, excused] = unpacked(details);
  return {
    phase,
    time: time * SECOND,
    soak: soak * SECOND,
    before: { down, broken, crashing, failed: Boolean(failed) },
    failure: kind && { kind, count, total, exitCode, excused: Boolean(excused) },
  };
}
