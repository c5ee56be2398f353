import { seeded } from "../support/random.ts";

// A story is plain JSON: its `apps`, and `steps` that each name an action and the milliseconds that pass after it.

export const SOURCES = {
  db: { plural: "secrets", kind: "Secret", data: { password: "a", user: "a" } },
  conf: { plural: "configmaps", kind: "ConfigMap", data: { mode: "a", note: "a" } },
};

const WAYS = ["key", "key", "all", "files", "subPath", "optional", "optionalKey", "none"];
const PAUSES = [0, 40, 300, 700, 1500, 1500, 6000, 6000, 20_000, 90_000];

function appOf(random, name, calm) {
  const style = random.pick(
    calm
      ? ["plain", "plain", "pin"]
      : ["plain", "plain", "plain", "recreate", "pin", "pin", "rollback", "reload", "evict"],
  );
  return {
    name,
    style,
    replicas: random.pick([1, 1, 2]),
    reads: { db: random.pick(WAYS.slice(0, -1)), conf: style === "reload" ? "files" : random.pick(WAYS) },
    ...(["pin", "rollback"].includes(style) && { pin: random.pick(["all", "configmaps"]) }),
    ...(!calm && random.chance(0.1) && { optedOut: true }),
  };
}

/** Each gives one step or several. The `calm` ones have the same outcome whatever their timing. */
function actionsOf(random, apps, calm) {
  const app = () => random.pick(apps).name;
  const source = () => random.pick(["db", "db", "conf"]);
  const edit = (name = source(), value = random.pick(["a", "b", "c", "d", calm ? "e" : "bad"]), key = 0) => ({
    do: "edit",
    source: name,
    key: [...Object.keys(SOURCES[name].data), "extra"][key],
    value,
    by: random.pick(["alice", "alice", "bob"]),
  });
  const disturb = () => ({ do: random.pick(["deletePod", "deletePod", "exit"]), app: app() });
  const release = () => ({ do: "release", app: app(), image: random.pick(["2", "3"]) });
  const barePod = () => ({ do: "barePod", reads: { db: random.pick(WAYS.slice(0, -1)), conf: "none" } });
  const restore = (name) => ({ do: "restoreSource", source: name, value: random.pick(["a", "b"]) });
  const always = [
    edit,
    edit,
    edit,
    () => edit(source(), random.pick(["a", "b"]), 1),
    () => edit(source(), random.pick(["a", null]), 2),
    () => ({
      do: "annotate",
      source: source(),
      value: random.pick(["a", "b"]),
      by: random.pick(["alice", "bob"]),
    }),
    release,
    () => ({ do: "scale", app: app(), replicas: random.pick([0, 1, 2]) }),
    () => ({ do: "freeze", app: app(), frozen: random.chance(0.5) }),
    () => ({ do: "replace", app: app() }),
    () => ({ do: "undo", app: app() }),
    barePod,
  ];
  if (calm) return always;
  const whileDown = (steps) => [{ do: "stop" }, ...steps, { do: "start" }];
  const thereAndBack = (name = source()) => [edit(name, "x"), disturb(), { ...edit(name), value: "before" }];
  return [
    ...always,
    disturb,
    thereAndBack,
    () => whileDown(thereAndBack()),
    () => whileDown([edit(), { do: "loseKey" }]),
    () =>
      [edit("db"), edit("conf", "bad")]
        .map((step, i) => ({ ...step, pause: i * 30_000 }))
        .concat(random.pick([[], [], [release()]]), { ...edit("conf"), value: "before" }),
    (name = source()) => [{ do: "deleteSource", source: name }, disturb(), restore(name)],
    (name = source()) => [
      { do: "deleteSource", source: name },
      ...whileDown([restore(name), disturb(), { do: "deleteSource", source: name }, random.pick(always)()]),
    ],
    () => ({
      do: "release",
      app: app(),
      image: "stuck",
      reads: random.chance(0.5) ? { db: "none", conf: "key" } : undefined,
    }),
    () => ({
      do: "release",
      app: app(),
      image: "4",
      reads: { db: random.pick(WAYS), conf: random.pick(WAYS) },
    }),
    // Writes that come so close to a pod's start that dates do not tell which was first.
    (name = source()) =>
      [
        ...(random.chance(0.5)
          ? [{ do: "deleteSource", source: name }, restore(name)]
          : [edit(name, "a", 2)]),
        random.pick([barePod, disturb, release])(),
        ...random.pick([
          [edit(name)],
          [edit(name, null, 2)],
          [{ do: "deleteSource", source: name }, restore(name)],
        ]),
      ].map((step) => ({ ...step, pause: random.pick([0, 40, 300, 400, 1500]) })),
    () => whileDown([edit("db", "a", 2), disturb(), edit("db", null, 2), random.pick(always)()]),
    () => ({ do: "compact" }),
    () => ({ do: "optIn", app: app() }),
    () => ({ do: random.pick(["stop", "start", "start", "loseKey"]) }),
    () => [{ do: "crashAfter", writes: 1 + random.below(4) }, edit()],
    () => ({ do: "lossy", share: random.pick([0, 0.3, 0.6]) }),
  ];
}

export function storyOf(seed, { calm = false, rarities = !calm } = {}) {
  const random = seeded("story", seed);
  const apps = ["api", "web"].slice(0, random.pick([1, 1, 2])).map((name) => appOf(random, name, calm));
  const actions = actionsOf(random, apps, calm);
  const steps = Array.from({ length: calm ? 5 : 3 + random.below(6) }, () => random.pick(actions)()).flat();
  if (!calm && random.chance(0.3)) {
    apps.push({ ...apps[0], name: "worker" }, { ...apps[0], name: "cron" });
    const bad = { do: "edit", source: "db", key: "password", value: "bad", by: "alice" };
    steps.splice(random.below(steps.length), 0, bad, {
      do: random.pick(["promote", "resume", "annotate"]),
      source: "db",
      value: "a",
      by: "bob",
    });
  }
  const late = !calm && random.chance(0.15);
  const timed = steps.map((step) => ({ pause: calm ? 30_000 : random.pick(PAUSES), ...step }));
  if (!calm && apps[0].pin && random.chance(0.5)) {
    const takeBack = {
      do: "takeBack",
      app: apps[0].name,
      source: random.pick(["db", "conf"]),
      pause: random.pick(PAUSES),
    };
    timed.splice(1 + random.below(timed.length), 0, takeBack);
  }
  const story = { seed, apps, late, steps: timed };
  return rarities ? withRarities(story) : story;
}

/** These draw numbers of their own, so that a seed which has none of them tells the story that it always has. */
function withRarities({ apps, steps, ...story }) {
  const random = seeded("rare", story.seed);
  for (const app of apps) if (app.style === "reload" && random.chance(0.4)) app.style = "watch";
  if (random.chance(0.1)) {
    apps[0].reads = { ...apps[0].reads, db: random.pick(["optionalKey", "optionalKey", "optional"]) };
    const [remove, restore] = ["deleteSource", "restoreSource"].map((action) => ({
      do: action,
      source: "db",
      value: "a",
    }));
    const comesAndGoes = [
      restore,
      { do: "edit", source: "db", key: "extra", value: "a", by: "alice" },
      { do: "deletePod", app: apps[0].name },
      remove,
    ];
    const [blind, seeing] = random.pick([
      [{ do: "stop" }, { do: "start" }],
      [0.6, 0].map((share) => ({ do: "lossy", share })),
    ]);
    const all = [remove, blind, ...comesAndGoes, ...random.pick([[], [restore], [restore]]), seeing];
    steps.splice(
      random.below(steps.length),
      0,
      ...all.map((step) => ({ ...step, pause: random.pick(PAUSES) })),
    );
  }
  const operated = seeded("operator", story.seed);
  for (const app of apps)
    if (["plain", "evict"].includes(app.style) && operated.chance(0.15)) app.style = "operator";
  const sealing = seeded("immutable", story.seed);
  if (sealing.chance(0.1) && !story.late)
    steps.splice(sealing.below(steps.length), 0, ...replacements(sealing, apps));
  const lingering = seeded("lingering", story.seed);
  if (lingering.chance(0.03) && !story.late) {
    for (const app of apps)
      Object.assign(app, { reads: { ...app.reads, db: "optional" }, optedOut: undefined });
    steps.splice(lingering.below(steps.length), 0, ...goneForGood(lingering, apps));
  }
  return { ...story, apps, steps };
}

/** The Secret is replaced a few times, and is immutable at some of them. */
function replacements(random, apps) {
  const app = random.pick(apps).name;
  const replace = () => [
    { do: "deleteSource", source: "db" },
    { do: "restoreSource", source: "db", value: random.pick(["a", "b", "c"]), immutable: random.chance(0.6) },
  ];
  const between = () =>
    random.pick([
      [],
      [{ do: "seal", source: "db" }],
      [{ do: "deletePod", app }],
      [{ do: "release", app, image: random.pick(["2", "3"]) }],
      [0, 2].map((replicas) => ({ do: "scale", app, replicas })),
    ]);
  const [begin, end] = random.pick([
    [[], []],
    [true, false].map((frozen) => [{ do: "freeze", app, frozen }]),
    [[{ do: "stop" }], [{ do: "start" }]],
  ]);
  const all = [...begin, ...between(), ...replace(), ...between(), ...replace(), ...between(), ...end];
  const timed = all.map((step) => ({ ...step, pause: random.pick(PAUSES) }));
  // A copy that was nothing to the app may come to matter.
  const change = random.pick([{ reads: { db: "all", conf: "key" } }, { pin: null }]);
  return [...timed, { do: "release", app, image: "7", ...change, pause: random.pick(PAUSES) }];
}

/** While reroll is down, the optional Secret is immutable for a while and then goes. Pods follow those that have read it. */
function goneForGood(random, apps) {
  const [remove, app] = [{ do: "deleteSource", source: "db" }, () => random.pick(apps).name];
  const release = (image) => ({ do: "release", app: app(), image });
  const [begin, seal] = random.pick([
    [[remove], { do: "restoreSource", source: "db", value: "b", immutable: true }],
    [[], { do: "seal", source: "db" }],
  ]);
  const end = random.pick([
    [release("5"), { do: "start" }],
    [{ do: "start" }, release("5")],
  ]);
  const all = [...begin, { do: "stop" }, seal, { do: "deletePod", app: app() }, remove, ...end, release("6")];
  // reroll has to look before the server forgets.
  return all.map((step) => ({
    ...step,
    pause: step.do === "start" ? 6000 : random.pick(PAUSES.slice(0, -1)),
  }));
}

/** Drops each step and app without which `fails` still resolves to true. */
export async function shrink(story, fails) {
  let short = story;
  const keepIfItFails = async (change) => {
    if (await fails({ ...short, ...change })) short = { ...short, ...change };
  };
  for (const { name } of story.apps)
    if (short.apps.length > 1)
      await keepIfItFails({
        apps: short.apps.filter((app) => app.name !== name),
        steps: short.steps.filter(({ app }) => app !== name),
      });
  for (let i = short.steps.length - 1; i >= 0; i--)
    await keepIfItFails({ steps: short.steps.toSpliced(i, 1) });
  return short === story ? story : shrink(short, fails);
}

export function tell({ seed, apps, late, steps }) {
  const line = ({ do: action, pause, ...rest }) =>
    `  ${action} ${JSON.stringify(rest)}, and ${pause} ms pass`;
  return [
    `Seed ${seed}${late ? ", with reroll not yet installed" : ""}:`,
    ...apps.map((app) => `  ${JSON.stringify(app)}`),
    ...steps.map(line),
  ].join("\n");
}
