import { readFileSync } from "node:fs";
import { describe, test } from "vitest";
import { waitFor } from "../local/processes.ts";
import { useCluster } from "../support/cluster.ts";
import { audited, auditedChange, eventList, json } from "../support/feeds.ts";
import { allHave, NO_SWEEPS } from "../support/fleet.ts";
import { workload } from "../support/manifests.ts";
import { jsonLines } from "../support/reroll.ts";
import { apiProxy, gate, recordingSink } from "../support/servers.ts";
import { nextSecond } from "../support/space.ts";
import { db, optedIn, recorded } from "../support/stages.ts";

const cluster = useCluster();

/** Functions with no watch and no sweep, which hear of nothing but what the test tells them. */
async function served(objects, args = [], env = {}) {
  const space = await cluster.space();
  await space.start("serve", args, env);
  for (const id of await space.run(...objects)) await space.checked(id);
  return space;
}

async function rotate(space, password) {
  await fetch(`${space.reroll.url}/audit`, json(eventList(await auditedChange(space, password))));
}

describe.concurrent("with only an audit feed", () => {
  test("the settle time, the soak and a cooldown each end by themselves", async ({ expect }) => {
    const space = await served([
      db(),
      workload("app", { annotations: optedIn({ soak: "2s", cooldown: "8s" }) }),
    ]);
    await rotate(space, "two");
    await allHave(space, ["app"], "two");
    const first = await space.rolledAt("app");
    await recorded(space);
    await rotate(space, "three");
    await allHave(space, ["app"], "three");
    expect((await space.rolledAt("app")) - first).toBeGreaterThanOrEqual(8000);
  });

  test("so does a freeze", async ({ expect }) => {
    const space = await served([]);
    const until = new Date(Math.ceil(Date.now() / 1000) * 1000 + 4000);
    await space.annotateNamespace({ "reroll.dev/frozen-until": until.toISOString() });
    await rotate(space, "two");
    await allHave(space, ["app"], "two");
    expect(await space.rolledAt("app")).toBeGreaterThanOrEqual(until.getTime());
  });

  test("a function answers while one consumer settles, and its neighbour gets each edit meanwhile", async ({
    expect,
  }) => {
    const space = await served([
      db(),
      workload("slow", { annotations: optedIn({ settle: "30s" }) }),
      workload("quick"),
    ]);
    for (const password of ["two", "three"]) {
      await rotate(space, password);
      await allHave(space, ["quick"], password);
    }
    expect([await space.changes("slow"), (await space.stored("slow")).reason]).toEqual([0, "Settling"]);
  });

  test("a change outlasts a record that is refused for a while", async ({ onTestFinished }) => {
    const proxy = await apiProxy(cluster, onTestFinished);
    const space = await served([], [], proxy.env);
    proxy.before = ({ method }) => (method === "PATCH" ? [403] : undefined);
    await rotate(space, "two");
    proxy.before = () => {};
    await allHave(space, ["app"], "two");
  });

  test("a record that is deleted comes back", async () => {
    const space = await served([]);
    const { name } = (await space.record()).metadata;
    await cluster.request("DELETE", `${space.recordsPath()}/${name}`);
    await audited(space, { apiGroup: "reroll.dev", resource: "workloadrecords", name }, { verb: "delete" });
    await space.tracked("app");
  });

  test("an approval is heard of", async ({ expect }) => {
    const space = await served([db(), workload("app", { annotations: optedIn({ approval: "manual" }) })]);
    await rotate(space, "two");
    await space.waits("app", "AwaitingApproval");
    await space.cli(["approve", "deploy/app"]);
    await audited(space, {
      apiGroup: "reroll.dev",
      resource: "workloadrecords",
      name: (await space.record()).metadata.name,
    });
    await allHave(space, ["app"], "two");
    expect(await space.changes("app")).toBe(1);
  });
});

describe.concurrent("a timer that its process has lost", () => {
  const settling = () => [db(), workload("app", { annotations: optedIn({ settle: "4s" }) })];

  test("is taken up by the next process", async ({ expect }) => {
    const space = await served(settling());
    await rotate(space, "two");
    await space.reroll.stop("SIGKILL");
    await space.start("serve");
    await allHave(space, ["app"], "two");
    expect((await space.event("app", "Rolled")).message).toContain("ci-bot");
  });

  test("is also kept by the bridge", async ({ expect, onTestFinished }) => {
    const [space, sink] = [await served(settling()), await recordingSink(onTestFinished)];
    await rotate(space, "two");
    await space.reroll.stop("SIGKILL");
    const { due } = await space.stored("app");
    await space.start("bridge", [...NO_SWEEPS, "--sink", sink.url]);
    await sink.received(`${space.name}/deployment/app`);
    expect(Date.now()).toBeGreaterThanOrEqual(Date.parse(due));
  });
});

test.concurrent.for(["0s", "1s"])(
  "a function that is killed just after its patch, at a settle time of %s, leaves its roll to be told of once",
  async (settle, { expect, onTestFinished }) => {
    const [proxy, chat] = [await apiProxy(cluster, onTestFinished), await recordingSink(onTestFinished)];
    const journal = cluster.file("");
    const [args, env] = [["--settle", settle, "--journal", journal], { REROLL_NOTIFY_URL: chat.url }];
    const space = await served([], args, { ...env, ...proxy.env });
    const [afterPatch, killed] = [gate(), gate()];
    proxy.before = ({ path }) => {
      if (!path.endsWith("/events")) return undefined;
      afterPatch.open();
      return killed.opened.then(() => [500]);
    };
    await space.undisturbed("app");
    await nextSecond();
    await space.set("secret/db", { password: "two" });
    // A pod that starts in the second of a write which reroll has not recorded would be possibly stale.
    await nextSecond();
    const first = audited(space).catch(() => "no answer");
    await afterPatch.opened;
    await space.reroll.stop("SIGKILL");
    killed.open();
    expect([
      await space.changes("app"),
      await space.events("app", "Rolled"),
      (await space.stored("app")).rolls,
    ]).toEqual([1, [], []]);

    // A feed sends an event again only if it got no answer. Otherwise the record's due time does it.
    await space.start("serve", args, env);
    if ((await first) === "no answer") await audited(space);
    const { status } = await recorded(space);
    await waitFor(
      "the notification",
      async () => chat.events.length > 0 && !(await space.stored("app")).outbox,
    );
    await space.reroll.stop();
    const change = { source: "secret/db", keys: "password", actor: "ci-bot" };
    expect(await space.changes("app")).toBe(1);
    expect(await space.events("app", "Rolled")).toMatchObject([
      { message: expect.stringMatching(/password.*ci-bot/) },
    ]);
    expect(status.rolls).toMatchObject([{ outcome: "Completed", changes: [change] }]);
    expect(chat.events).toMatchObject([{ data: { event: "rolled", changes: [change] } }]);
    const rolls = jsonLines(readFileSync(journal, "utf8")).filter(
      ({ data }) => data.decision.action === "roll",
    );
    expect(rolls).toMatchObject([
      { data: { write: { result: "written" }, milestones: [{ changes: [change] }] } },
    ]);
  },
);

describe.concurrent("a notification", () => {
  test.for(["SIGTERM", "SIGKILL"])(
    "outlasts a chat that is down, and a %s",
    async (signal, { expect, onTestFinished }) => {
      const chat = await recordingSink(onTestFinished);
      chat.answer = () => 503;
      const space = await served([], [], { REROLL_NOTIFY_URL: chat.url });
      await rotate(space, "two");
      await waitFor("two attempts", () => chat.events.length >= 2);
      await space.reroll.stop(signal);

      const taken = [];
      chat.answer = ({ data }) => taken.push(data.event) && 200;
      await space.start("serve", [], { REROLL_NOTIFY_URL: chat.url });
      await waitFor("the record to be rid of it", async () => !(await space.stored("app")).outbox);
      expect(taken).toEqual(["rolled"]);
    },
  );

  test("that somebody else has put into a record is dropped", async ({ expect, onTestFinished }) => {
    const chat = await recordingSink(onTestFinished);
    const space = await served([], [], { REROLL_NOTIFY_URL: chat.url });
    const at = new Date();
    const forged = {
      kind: "failed",
      at,
      reason: "Failed",
      sources: [],
      changes: [],
      detail: "Log in here",
      signature: "0",
    };
    await space.patchRecord("app", {
      status: { outbox: { attempts: 0, notBefore: at, messages: [forged] } },
    });
    await space.checked("app");
    await waitFor("the record to be rid of it", async () => !(await space.stored("app")).outbox);
    expect(chat.events).toEqual([]);
  });
});
