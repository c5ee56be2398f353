import { fingerprint } from "../fingerprint.ts";
import type { RecordedChange } from "../record/record.ts";
import type { SourceChange } from "../record/source-record.ts";
import { conflicts, isLump, keyOfValue, overlaps } from "../record/values.ts";
import { SECOND } from "../time.ts";
import { type Consumer, presentValues } from "./consumer.ts";

// Which values a source's present change is made of, and who wrote them. It takes in those of earlier writes that some
// consumer is still owed, so its keys and its author have to be true of them all.

const MOST_VALUES = 200;
const MOST_KEYS = 20;
/** The consumers of one write find it within this time of one another. */
export const ONE_WRITE = 2 * SECOND;

type Identity = Pick<
  SourceChange,
  "id" | "since" | "values" | "keys" | "actor" | "manager" | "trace" | "told" | "promoted"
>;

/** What one consumer's record says of some values. */
type Account = Omit<RecordedChange, "source"> & { about: string[] };

const namesIn = (keys: string | undefined): string[] => keys?.split(", ") ?? [];

/** Whether a name such as `+user` is that of a key among these values. */
function isAmong(name: string, values: string[]): boolean {
  const key = name.replace(/^[+-]| and \d+ more$/g, "");
  return values.some((value) => isLump(value) || [key, name].includes(keyOfValue(value)));
}

function accountsOf(consumers: Consumer[], values: string[]): Account[] {
  return consumers.flatMap(({ owes, has, change }) => {
    // It keeps the values of earlier rolls, of which its last change says nothing.
    const isNamed = (value: string): boolean =>
      isLump(value) || namesIn(change?.keys).some((name) => isAmong(name, [value]));
    const about = (owes.length > 0 ? owes : has.filter(isNamed)).filter((value) => values.includes(value));
    return change && about.length > 0 ? { ...change, about } : [];
  });
}

/** The one who has written every value, if there is one. */
function writerOf(accounts: Account[], values: string[], role: "actor" | "manager"): string | undefined {
  const writers = values.flatMap((value) => {
    const told = accounts.filter(({ about }) => about.includes(value));
    const named = told.flatMap((each) =>
      role === "actor" && each.disputed ? [undefined] : (each[role] ?? []),
    );
    return named.length > 0 ? named : [undefined];
  });
  return new Set(writers).size === 1 ? writers[0] : undefined;
}

/** `latest` are those of the values that the last write has brought. */
function described(
  consumers: Consumer[],
  values: string[],
  latest: string[],
  same: SourceChange | undefined,
): Pick<Identity, "id" | "values" | "keys" | "actor" | "manager" | "trace"> {
  const accounts = accountsOf(consumers, values);
  const keys = [same, ...accounts]
    .flatMap((each) => namesIn(each?.keys))
    .filter((name) => isAmong(name, values));
  const [actor, manager] = (["actor", "manager"] as const).map((role) =>
    accounts.length > 0 ? writerOf(accounts, values, role) : same?.[role],
  );
  return {
    id: fingerprint(values, 10),
    values,
    keys: [...new Set(keys)].sort().slice(0, MOST_KEYS).join(", ") || undefined,
    actor,
    manager,
    trace: accounts.find(({ trace, about }) => trace && overlaps(about, latest))?.trace,
  };
}

/** A change with no new value. An audit record may have come since it was found, or a part may have been taken back. */
function reviewed(consumers: Consumer[], before: SourceChange, present: string[]): Identity {
  const left = before.values.filter((value) => present.includes(value));
  if (left.length < before.values.length && consumers.some(({ owes }) => overlaps(owes, left)))
    return { ...before, ...described(consumers, left, left, before) };
  const accounts = accountsOf(consumers, before.values);
  if (accounts.length > 0) return { ...before, actor: writerOf(accounts, before.values, "actor") };
  const isDisputed = consumers.some(({ change }) => change?.disputed);
  return isDisputed ? { ...before, actor: undefined } : before;
}

/** The change that the consumers' latest values belong to: the one `before`, or a new one. */
export function identify(consumers: Consumer[], before: SourceChange | undefined): Identity | undefined {
  const present = presentValues(consumers);
  const from = before?.since ?? Math.max(0, ...present.values()) - ONE_WRITE;
  const fresh = [...present].filter(([value, at]) => at >= from && !before?.values.includes(value));
  if (fresh.length === 0) return before && reviewed(consumers, before, [...present.keys()]);

  const [added, times] = [fresh.map(([value]) => value), fresh.map(([, at]) => at)];
  const same =
    before && Math.max(...times) <= before.since + ONE_WRITE && !conflicts(before.values, added)
      ? before
      : undefined;
  const owed = new Set(consumers.flatMap(({ owes }) => owes));
  const carried = [...present.keys()].filter((value) => owed.has(value));
  const values = [...new Set([...(same?.values ?? []), ...added, ...carried])].sort().slice(0, MOST_VALUES);
  const found = described(consumers, values, added, same);
  return {
    ...found,
    since: same?.since ?? Math.min(...times),
    trace: same?.trace ?? found.trace,
    told: same?.told ?? [],
    promoted: same?.promoted,
  };
}
