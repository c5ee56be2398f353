// The script of the page that `reroll replay --html` writes. It sets text, and never markup.

/** What this page reads of the timeline's `Entry`. */
interface Shown
  extends Record<"time" | "namespace" | "workload" | "action" | "reason" | "detail" | "trigger", string> {
  changes: { source: string; keys: string | null }[];
  actor?: string;
  write: { result: string; error?: string };
  differs?: { recorded: object; today: object };
  snapshot: { dependencies: { source: string }[] };
}

const ACTIONS = ["roll", "evict", "reload", "wait", "hold", "record", "skip"];

function byId<T extends HTMLElement>(id: string): T {
  return document.getElementById(id) as T;
}

function make<K extends keyof HTMLElementTagNameMap>(
  tag: K,
  className: string,
  ...children: (Node | string)[]
): HTMLElementTagNameMap[K] {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

const entries: Shown[] = JSON.parse(byId("entries").textContent ?? "[]");
const sourcesOf = (entry: Shown): string[] => entry.snapshot.dependencies.map(({ source }) => source);
const clock = (time: number): string => new Date(time).toISOString().slice(0, 19).replace("T", " ");
const hidden = new Set<string>();

function showDetail(entry: Shown, marker: HTMLElement): void {
  document.querySelector("[aria-pressed=true]")?.setAttribute("aria-pressed", "false");
  marker.setAttribute("aria-pressed", "true");
  const changes = entry.changes.map(({ source, keys }) => `${source}: ${keys ?? "keys unknown"}`);
  const facts = {
    Time: entry.time,
    Decision: `${entry.action} (${entry.reason})`,
    Why: entry.detail,
    Changed: changes.join("; "),
    Trigger: entry.trigger,
    By: entry.actor,
    Write: [entry.write.result, entry.write.error].filter(Boolean).join(": "),
    Recorded: entry.differs && JSON.stringify(entry.differs.recorded),
    Today: entry.differs && JSON.stringify(entry.differs.today),
  };
  const rows = Object.entries(facts).flatMap(([name, text]) =>
    text ? [make("dt", "", name), make("dd", "", text)] : [],
  );
  const snapshot = make(
    "details",
    "",
    make("summary", "", "Snapshot"),
    make("pre", "", JSON.stringify(entry.snapshot, null, 2)),
  );
  byId("detail").replaceChildren(
    make("h2", "", `${entry.namespace}/${entry.workload}`),
    make("dl", "", ...rows),
    snapshot,
  );
}

function render(): void {
  const [workload, namespace, source] = ["workload", "namespace", "source"].map((id) =>
    byId<HTMLInputElement>(id).value.trim(),
  );
  const shown = entries.filter(
    (entry) =>
      !hidden.has(entry.action) &&
      entry.workload.includes(workload?.toLowerCase() ?? "") &&
      (!namespace || entry.namespace === namespace) &&
      (!source || sourcesOf(entry).includes(source)),
  );
  const times = shown.map((entry) => Date.parse(entry.time));
  const [start, end] = [Math.min(...times), Math.max(...times)];
  const lanes = new Map<string, { lane: HTMLElement; track: HTMLElement }>();
  for (const entry of shown) {
    const name = `${entry.namespace}/${entry.workload}`;
    const track = lanes.get(name)?.track ?? make("div", "track");
    if (!lanes.has(name))
      lanes.set(name, {
        track,
        lane: make("div", "lane", make("div", "", entry.workload, make("small", "", entry.namespace)), track),
      });
    const marker = make("button", ACTIONS.includes(entry.action) ? entry.action : "skip");
    marker.classList.toggle("differs", entry.differs !== undefined);
    marker.classList.toggle("unwritten", ["lost-race", "failed"].includes(entry.write.result));
    marker.title = `${entry.time} ${entry.action}: ${entry.detail}`;
    marker.style.left = `${end > start ? ((Date.parse(entry.time) - start) / (end - start)) * 100 : 50}%`;
    marker.addEventListener("click", () => showDetail(entry, marker));
    track.append(marker);
  }
  byId("lanes").replaceChildren(
    ...[...lanes].sort(([a], [b]) => a.localeCompare(b)).map(([, { lane }]) => lane),
  );
  const ticks = shown.length > 0 ? [start, (start + end) / 2, end] : [];
  byId("axis").replaceChildren(make("div", "", ...ticks.map((time) => make("span", "", clock(time)))));
  const differing = shown.filter((entry) => entry.differs).length;
  const verdict =
    differing > 0 ? ` Today's code decides ${differing} of them otherwise, shown as squares.` : "";
  byId("summary").textContent = `${shown.length} of ${entries.length} decisions. Times are in UTC.${verdict}`;
}

for (const [id, names] of Object.entries({
  namespace: entries.map((entry) => entry.namespace),
  source: entries.flatMap(sourcesOf),
})) {
  for (const name of [...new Set(names)].sort()) byId(id).append(new Option(name, name));
}
for (const action of ACTIONS) {
  const box = Object.assign(make("input", ""), { type: "checkbox", checked: true });
  box.addEventListener("input", () => (box.checked ? hidden.delete(action) : hidden.add(action)));
  byId("filters").append(make("label", action, box, ` ${action}`));
}
byId("filters").addEventListener("input", render);
byId("filters").addEventListener("submit", (event) => event.preventDefault());
render();
