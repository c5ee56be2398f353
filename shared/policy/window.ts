import { tzOffset } from "@date-fns/tz";
import { HOUR, MINUTE } from "../time.ts";

/** A span of wall-clock time. One that passes midnight belongs to the day on which it starts. */
export interface Window {
  /** 0 is Sunday. */
  days: number[];
  /** Milliseconds after midnight. */
  start: number;
  length: number;
  zone: string;
}

const DAY = 24 * HOUR;
const WEEK = 7 * DAY;
/** Unix time began on a Thursday. */
const EPOCH_WEEKDAY = 4;
/** Clocks change on a quarter of an hour. */
const STEP = 15 * MINUTE;
const LONGEST_TEXT = 1000;
const DAY_NAMES = ["sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday"];
const FORM = /^(?:([a-z][a-z, -]*?) ?)?(\d\d?):([0-5]\d)-(\d\d?):([0-5]\d)(?: (\S+))?$/i;

function parseDays(text: string): number[] | undefined {
  const days: number[] = [];
  for (const range of text.toLowerCase().split(/[, ]+/).filter(Boolean)) {
    const ends = range
      .split("-")
      .map((word) => DAY_NAMES.findIndex((name) => word.length >= 3 && name.startsWith(word)));
    const [first = -1, last = first] = ends;
    if (ends.length > 2 || ends.includes(-1)) return undefined;
    for (let i = 0; i <= (last - first + 7) % 7; i++) days.push((first + i) % 7);
  }
  return days;
}

/** Abbreviations are refused, since they mislead: to the time zone database, BST is in Bangladesh. */
function isZone(zone: string): boolean {
  if (!/\/|^(UTC|GMT)$/i.test(zone)) return false;
  try {
    return Boolean(new Intl.DateTimeFormat("en", { timeZone: zone }));
  } catch {
    return false;
  }
}

function parseOne(text: string): (Omit<Window, "zone"> & { zone: string | undefined }) | string {
  const [, dayText = "Sun-Sat", fromHour, fromMinute, toHour, toMinute, zone] = FORM.exec(text) ?? [];
  const start = Number(fromHour) * HOUR + Number(fromMinute) * MINUTE;
  const end = Number(toHour) * HOUR + Number(toMinute) * MINUTE;
  if (!(start < DAY && end <= DAY)) return "it needs two times of day, as HH:MM-HH:MM";
  if (start === end) return "it ends when it starts; a whole day is 00:00-24:00";
  const days = parseDays(dayText);
  if (!days) return "its days are not like Mon-Fri or Sat,Sun";
  if (zone !== undefined && !isZone(zone)) return "its time zone is not a name like Europe/Berlin or UTC";
  return { days, start, length: end > start ? end - start : end + DAY - start, zone };
}

/**
 * Reads windows, or says what is wrong with them. One without a zone takes the last that is named, or UTC.
 *
 * @example parseWindows("Mon-Fri 22:00-02:00; Sat 00:00-24:00 Europe/Berlin")
 */
export function parseWindows(text: string): Window[] | string {
  if (text.length > LONGEST_TEXT) return `it is over ${LONGEST_TEXT} characters long`;
  const parsed = text
    .split(/[;\n]/)
    .map((part) => part.trim().replace(/\s+/g, " "))
    .filter(Boolean)
    .map((part) => parseOne(part.replace(/ ?[-–—] ?/g, "-")));
  const mistake = parsed.find((each) => typeof each === "string");
  if (mistake || parsed.length === 0) return mistake ?? "it is empty";
  const windows = parsed.filter((each) => typeof each !== "string");
  const fallback = windows.findLast(({ zone }) => zone)?.zone ?? "UTC";
  return windows.map((window) => ({ ...window, zone: window.zone ?? fallback }));
}

/** How long until the window opens if the clocks do not change: 0 while it is open. */
function untilOpen({ days, start, length }: Window, wallClock: number): number {
  const waits = days.map((day) => {
    const sinceStart = (((wallClock - (day - EPOCH_WEEKDAY) * DAY - start) % WEEK) + WEEK) % WEEK;
    return sinceStart < length ? 0 : WEEK - sinceStart;
  });
  return Math.min(...waits);
}

/** The first moment from `now` on at which a window is open. A time that the clocks skip never comes. */
export function nextOpening(windows: Window[], now: number): number {
  const openings = windows.map((window) => {
    const offsetAt = (time: number): number => tzOffset(window.zone, new Date(time)) * MINUTE;
    for (let time = now; ; ) {
      const offset = offsetAt(time);
      const wait = untilOpen(window, time + offset);
      if (!(wait > 0)) return time;
      time += offsetAt(time + wait) === offset ? wait : Math.min(wait, STEP - (time % STEP));
    }
  });
  return Math.min(...openings);
}
