import type { StringMap } from "./metadata.ts";

/** One term of a label selector. Without `values`, it asks only whether the label exists. */
export interface Requirement {
  key: string;
  values?: string[];
  negated: boolean;
}

const KEY = "([\\w.-]+(?:/[\\w.-]+)?)";
const EXISTS = new RegExp(`^(!?) ?${KEY}$`);
const EQUALS = new RegExp(`^${KEY} ?(!=|==|=|:) ?([\\w.-]*|\\*)$`);
const AMONG = new RegExp(`^${KEY} (in|notin) ?\\(([\\w., -]*)\\)$`);

function parseTerm(term: string): Requirement | undefined {
  const [, not, bare] = EXISTS.exec(term) ?? [];
  if (bare) return { key: bare, negated: not === "!" };
  const [, key, operator = "", values = ""] = EQUALS.exec(term) ?? AMONG.exec(term) ?? [];
  if (!key) return undefined;
  const negated = operator === "!=" || operator === "notin";
  return values === "*"
    ? { key, negated }
    : { key, negated, values: values.split(",").map((value) => value.trim()) };
}

/** Reads a selector as kubectl takes it, and Reloader's `key:value` and `key=*`. */
export function parseLabelSelector(text: string): Requirement[] | undefined {
  const terms = (text.replace(/\s+/g, " ").match(/(?:\([^()]*\)|[^,])+/g) ?? [])
    .map((term) => term.trim())
    .filter(Boolean)
    .map(parseTerm);
  return terms.length > 0 && terms.every((term) => term !== undefined) ? terms : undefined;
}

/** No selector matches everything. */
export function matchesLabels(selector: Requirement[] | undefined, labels: StringMap): boolean {
  return (selector ?? []).every(
    ({ key, values, negated }) =>
      (Object.hasOwn(labels, key) && (values?.includes(labels[key] ?? "") ?? true)) !== negated,
  );
}
