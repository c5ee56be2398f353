import fc from "fast-check";
import { expect, test } from "vitest";
import { nextOpening, parseWindows } from "../../shared/policy/window.ts";

const opens = (text, now) =>
  new Date(nextOpening(parseWindows(text), Date.parse(now))).toISOString().slice(0, 16);

// 2027-01-01 is a Friday. Berlin's clocks go forward on 28 March, and back on 31 October.
test.for([
  ["Mon-Fri 02:00-04:00 Europe/Berlin", "2027-01-01T01:00Z", "2027-01-01T01:00"],
  ["Mon-Fri 02:00-04:00 Europe/Berlin", "2027-01-01T03:00Z", "2027-01-04T01:00"],
  ["02:00-04:00", "2027-01-01T04:00Z", "2027-01-02T02:00"],
  ["Fri 22:00-02:00", "2027-01-02T01:59Z", "2027-01-02T01:59"],
  ["Fri 22:00-02:00", "2027-01-01T01:00Z", "2027-01-01T22:00"],
  ["Sat-Mon 00:00-24:00", "2027-01-04T23:59Z", "2027-01-04T23:59"],
  ["Tue 10:00-11:00; Sun 10:00-11:00 Asia/Tokyo", "2027-01-04T00:00Z", "2027-01-05T01:00"],
  ["  saturday , SUN  9:00 – 11:00  europe/berlin ;\r\n", "2027-01-01T00:00Z", "2027-01-02T08:00"],
  ["Mon 02:00-04:00 Europe/Berlin", "2027-03-23T00:00Z", "2027-03-29T00:00"],
  ["02:30-04:00 Europe/Berlin", "2027-03-27T12:00Z", "2027-03-28T01:00"],
  ["02:00-03:00 Europe/Berlin", "2027-03-27T12:00Z", "2027-03-29T00:00"],
  ["02:00-02:30 Europe/Berlin", "2027-10-31T00:40Z", "2027-10-31T01:00"],
])("%j, asked at %s, opens at %s", ([text, now, expected]) => expect(opens(text, now)).toBe(expected));

test.for([
  ["whenever", /two times/],
  ["25:00-26:00", /two times/],
  ["02:00-02:00", /ends when it starts/],
  ["Mo-Fr 02:00-04:00", /days/],
  ["02:00-04:00 BST", /time zone/],
  ["02:00-04:00; 05:00-06:00 Mars/Olympus", /time zone/],
  [";", /empty/],
  ["a ".repeat(5000), /long/],
])("a mistake is named: %#", ([text, cause]) => expect(parseWindows(text)).toMatch(cause));

test("the next opening is the first quarter of an hour that the zone's own clock shows inside the window", () => {
  const zones = fc.constantFrom("Europe/Berlin", "America/Santiago", "Australia/Lord_Howe", "Asia/Kathmandu");
  const dates = fc.constantFrom("2027-03-27", "2027-04-03", "2027-09-04", "2027-10-02", "2027-10-30");
  const QUARTER = 900_000;
  const clock = (quarter) => new Date(quarter * QUARTER).toISOString().slice(11, 16);
  fc.assert(
    fc.property(
      zones,
      dates,
      fc.nat(150),
      fc.nat(95),
      fc.integer({ min: 1, max: 20 }),
      (timeZone, date, skip, start, length) => {
        const [from, to] = [clock(start), clock(start + length)];
        const format = new Intl.DateTimeFormat("en-GB", { timeZone, timeStyle: "short" });
        const inside = (wall) => (from < to ? wall >= from && wall < to : wall >= from || wall < to);
        const now = Date.parse(date) + skip * QUARTER;
        let expected = now;
        while (!inside(format.format(expected))) expected += QUARTER;
        expect(nextOpening(parseWindows(`${from}-${to} ${timeZone}`), now)).toBe(expected);
      },
    ),
    { seed: 1, numRuns: 500 },
  );
});
