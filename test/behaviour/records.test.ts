import { createHash } from "node:crypto";
import { text } from "node:stream/consumers";
import { afterAll, describe, test } from "vitest";
import { waitFor } from "../local/processes.ts";
import { useCluster } from "../support/cluster.ts";
import { audited } from "../support/feeds.ts";
import { configKey, configMap, secret, secretKey, workload } from "../support/manifests.ts";
import { apiProxy, serve } from "../support/servers.ts";
import { nextSecond } from "../support/space.ts";
import { atRest, db, optedIn, recorded, release, shareReroll, undoRoll } from "../support/stages.ts";

const cluster = useCluster();

const QUICK = ["--settle", "0s"];
const WHOLE = { envFrom: [{ secretRef: { name: "db" } }] };

async function deployed(...objects) {
  const space = await cluster.space();
  await space.deploy(...objects);
  return space;
}

async function withOwnReroll(command, args, env) {
  const space = await cluster.space();
  await space.start(command, args, env);
  return space;
}

const noRecords = (space) =>
  waitFor(
    "the records to go",
    async () => (await cluster.request("GET", space.recordsPath())).items.length === 0,
  );

describe("with one reroll for the cluster", () => {
  const [messages, cleanUps] = [[], []];
  const later = (cleanUp) => cleanUps.push(cleanUp);
  let proxy = null;
  shareReroll(cluster, ["run", ...QUICK], async () => {
    proxy = await apiProxy(cluster, later);
    const { url } = await serve(async (request, response) => {
      messages.push(JSON.parse(await text(request)));
      response.end();
    }, later);
    return { ...proxy.env, REROLL_NOTIFY_URL: url };
  });
  afterAll(() => {
    for (const cleanUp of cleanUps) cleanUp();
  });

  const told = (space, event) =>
    waitFor(`to be told "${event}"`, () =>
      messages.find((each) => each.namespace === space.name && each.event === event),
    );

  describe.concurrent("a record", () => {
    test("shows its workload's state, reason, since when and last roll to kubectl", async ({ expect }) => {
      const space = await deployed(
        db(),
        workload("app"),
        workload("cold", { kind: "StatefulSet", annotations: optedIn({ frozen: "true" }) }),
      );
      await space.set("secret/db", { password: "two" });
      await space.rolled("app");
      await recorded(space);
      await recorded(space, "pending", "statefulset/cold");
      const [head, ...rows] = (await cluster.tool("kubectl", ["get", "workloadrecords", "-A"])).split("\n");
      expect(head).toMatch(/^NAMESPACE +NAME +WORKLOAD +STATE +REASON +SINCE +LAST ROLL$/);
      const age = expect.stringMatching(/^\d+s$/);
      const cells = rows.map((row) => row.trim().split(/ +/)).filter(([first]) => first === space.name);
      expect(cells.map((row) => row.slice(2))).toEqual([
        ["deployment/app", "fresh", "Unchanged", age, age],
        ["statefulset/cold", "pending", "Frozen", age],
      ]);
    });

    test("is owned by its workload, and goes with it or with its opt-in", async ({ expect }) => {
      const space = await deployed(db(), workload("app"), workload("leaves"));
      const { uid } = (await space.get("app")).metadata;
      expect((await recorded(space)).metadata.ownerReferences).toMatchObject([
        { apiVersion: "apps/v1", kind: "Deployment", name: "app", uid },
      ]);
      await recorded(space, "fresh", "leaves");
      await space.delete("app");
      await space.annotate("leaves", { "reroll.dev/enabled": null });
      await noRecords(space);
      expect([await space.checked("leaves"), await space.record("leaves")]).toEqual([0, undefined]);
    });

    test("goes with a workload that is deleted with --cascade=orphan", async () => {
      const space = await deployed();
      await space.kubectl(["delete", "deploy/app", "--cascade=orphan"]);
      await noRecords(space);
    });

    test("goes if a restore has brought it back beside a new workload, and gets its owner back otherwise", async ({
      expect,
    }) => {
      const space = await deployed();
      const { metadata, ...record } = await space.record();
      const labels = { ...metadata.labels, "reroll.dev/record-of": crypto.randomUUID() };
      await space.create({ ...record, metadata: { name: "deployment-app-restored", labels } });
      await space.patchRecord("app", { metadata: { ownerReferences: null } });
      await waitFor("one record, with its owner", async () => {
        const { items } = await cluster.request("GET", space.recordsPath());
        return items.length === 1 && items[0].metadata.ownerReferences;
      });
      expect([await space.checked("app"), (await space.record()).metadata.uid]).toEqual([0, metadata.uid]);
    });

    test("that is deleted comes back, with no restart", async ({ expect }) => {
      const space = await deployed();
      await cluster.request("DELETE", space.recordsPath());
      await space.tracked("app");
      expect(await space.checked("app")).toBe(0);
    });

    test("has conditions that kubectl can wait for", async ({ expect }) => {
      const space = await deployed(db(), workload("app", { annotations: optedIn({ frozen: "true" }) }));
      const name = `workloadrecord/${(await space.record()).metadata.name}`;
      const wait = (condition) =>
        space.kubectl(["wait", `--for=condition=${condition}`, name, "--timeout=60s"]);
      await space.set("secret/db", { password: null });
      await wait("Stalled");
      await space.set("secret/db", { password: "two" });
      await space.waits("app", "Frozen");
      expect((await space.stored("app")).conditions).toMatchObject([
        { type: "Ready", status: "False", reason: "Frozen" },
      ]);
      await space.annotate("app", { "reroll.dev/frozen": null });
      await wait("Ready");
      expect(await space.changes("app")).toBe(1);
    });

    test("names the eight of ten Secrets that have changed", async ({ expect }) => {
      const names = Array.from({ length: 10 }, (_, i) => `s${i}`);
      const envFrom = names.map((name) => ({ secretRef: { name } }));
      const space = await deployed(
        ...names.map((name) => secret(name, { [name]: "one" })),
        workload("app", { envFrom, annotations: optedIn({ frozen: "true" }) }),
      );
      cluster.kubelet.pulling.add(space.name);
      const changed = names.slice(0, 8).map((name) => `secret/${name}`);
      for (const name of names.slice(0, 8)) await space.set(`secret/${name}`, { [name]: "two" });
      await space.checked("app");
      expect((await space.stored("app")).change.pending.causes).toEqual(changed);
      await space.annotate("app", { "reroll.dev/frozen": null });
      expect((await space.marked("app", "rolling")).causes).toEqual(changed);
      expect((await space.stored("app")).detail).toBe(
        `the rollout after the change to ${changed.join(", ")} is not done`,
      );
      expect((await told(space, "rolled")).sources).toEqual(changed);
    });

    test("holds no value, and no hash that can be worked out without the key", async ({ expect }) => {
      const values = ["hunter2", "swordfish", "letmein"];
      const space = await deployed(
        secret("db", { password: values[0], pin: values[1] }),
        workload("app", { ...WHOLE, annotations: optedIn({ frozen: "true" }) }),
      );
      await space.set("secret/db", { password: values[2] });
      const owing = await recorded(space, "pending");
      await space.annotate("app", { "reroll.dev/frozen": null });
      await space.rolled("app");
      const rolled = await recorded(space);
      const written = JSON.stringify([owing, rolled]);
      for (const value of values.flatMap((each) => [each, btoa(each).replaceAll("=", "")])) {
        expect(written).not.toContain(value);
        for (const hash of ["md5", "sha1", "sha256"])
          expect(written).not.toContain(createHash(hash).update(value).digest("hex").slice(0, 10));
      }

      // The same content under the same names has other digests under another key.
      const digests = ({ status }) =>
        status.dependencies.flatMap((d) => [d.digest, ...Object.values(d.keys)]);
      expect(digests(rolled)).toHaveLength(3);
      const elsewhere = await cluster.space();
      await elsewhere.deploy(secret("db", { password: values[2], pin: values[1] }), workload("app", WHOLE));
      for (const digest of digests(await recorded(elsewhere))) expect(written).not.toContain(digest);
    });

    test("stays small for a source of 10,000 keys, of which any one rolls", async ({ expect }) => {
      const keys = (value) =>
        Object.fromEntries(Array.from({ length: 10_000 }, (_, i) => [`setting_number_${i}`, value]));
      const [, app] = release();
      const space = await deployed(configMap("settings", keys("1")), app);
      const sizes = [JSON.stringify(await recorded(space)).length];
      await space.set("configmap/settings", { setting_number_9999: "2" });
      expect(await space.rolled("app")).toBe(1);

      await space.annotate("app", { "reroll.dev/frozen": "true" });
      await space.set("configmap/settings", keys("3"));
      sizes.push(JSON.stringify(await recorded(space, "pending")).length);
      await space.annotate("app", { "reroll.dev/frozen": null });
      expect(await space.rolled("app", 2)).toBe(2);
      sizes.push(JSON.stringify(await recorded(space)).length);
      expect(Math.max(...sizes)).toBeLessThan(32 * 1024);
    });

    test("keeps the last ten rolls, latest first", async ({ expect }) => {
      const annotations = optedIn({ "circuit-breaker": "false" });
      // It is paused, so that no roll has to wait for the controllers.
      const space = await cluster.space();
      await space.create(db(), workload("app", { ...WHOLE, annotations, spec: { paused: true } }));
      await space.checked("app");
      for (let roll = 1; roll <= 12; roll++) {
        await space.set("secret/db", { [`key${roll}`]: "1" });
        await space.checked("app");
        await waitFor("the roll's record", async () =>
          (await space.record()).status.rolls[0]?.changes[0].keys?.endsWith(`key${roll}`),
        );
      }
      expect(await space.checked("app")).toBe(12);
      const { rolls } = (await space.record()).status;
      expect(rolls.map(({ changes }) => changes[0].keys)).toEqual(
        [12, 11, 10, 9, 8, 7, 6, 5, 4, 3].map((roll) => `+key${roll}`),
      );
      expect(Date.parse(rolls[0].at)).toBe(await space.rolledAt("app"));
    });

    test("stands in for Events, of which reroll reads none", async ({ expect }) => {
      const space = await deployed();
      await nextSecond();
      await undoRoll(space);
      expect(await space.checked("app")).toBe(2);
      const methods = proxy.requests
        .filter(({ path }) => /\/events\b/.test(path))
        .map(({ method }) => method);
      expect([...new Set(methods)]).toEqual(["POST"]);
    });
  });

  describe.concurrent("the keys that changed, and the field manager that changed them", () => {
    const rotate = (space, data = { password: btoa("two") }) =>
      space.patch("secret/db", { data }, { manager: "rotator" });

    /** Both the Event and the notification name `password` and `rotator`, and no key that stayed the same. */
    async function expectNamed(expect, space, reason, event, id = "app") {
      const texts = [(await space.event(id, reason)).message, event && (await told(space, event)).text];
      for (const each of texts.filter(Boolean)) {
        expect(each).toMatch(/\bpassword\b/);
        expect(each).toContain("rotator");
        expect(each).not.toContain("steady");
      }
    }

    const source = (annotations) => secret("db", { password: "one", steady: "x" }, { annotations });

    test("are named for a roll, with those that came and went", async ({ expect }) => {
      const space = await deployed(
        secret("db", { password: "one", steady: "x", host: "h" }),
        workload("app", WHOLE),
      );
      await rotate(space, { password: btoa("two"), user: btoa("u"), host: null });
      await expectNamed(expect, space, "Rolled", "rolled");
      const keys = "password, +user, -host";
      expect((await space.event("app", "Rolled")).message).toContain(keys);
      expect((await told(space, "rolled")).changes).toEqual([
        { source: "secret/db", keys, manager: "rotator", trace: expect.any(String) },
      ]);
    });

    test("leave out a key that the pod does not read", async ({ expect }) => {
      const space = await deployed(source(), workload("app"));
      await rotate(space, { password: btoa("two"), steady: btoa("y") });
      await expectNamed(expect, space, "Rolled", "rolled");
    });

    test("are named at a gate, by reroll approve, and for the roll after it", async ({ expect }) => {
      const annotations = optedIn({ approval: "manual" });
      const space = await deployed(source(), workload("app", { ...WHOLE, annotations }));
      await rotate(space);
      await expectNamed(expect, space, "AwaitingApproval", "awaiting-approval");
      await recorded(space, "pending");
      expect((await space.cli(["approve", "deploy/app"])).stdout).toMatch(/secret\/db: password\..*rotator/);
      await expectNamed(expect, space, "Rolled", "rolled");
    });

    test("are named for a hold", async ({ expect }) => {
      const space = await deployed(source(), workload("app"));
      await rotate(space, { password: null, passwd: btoa("two") });
      const texts = [(await space.event("app", "Held")).message, (await told(space, "held")).text];
      for (const each of texts) expect(each).toContain("secret/db: -password");
    });

    test("are named when a rollout absorbs them", async ({ expect }) => {
      const space = await deployed(source(), workload("app", WHOLE));
      cluster.kubelet.unschedulable.add(space.name);
      await space.setImage("app", "app:2");
      await space.podObjects(2);
      await rotate(space);
      await expectNamed(expect, space, "Absorbed");
    });

    test("are named for a failure, and for the undo that follows", async ({ expect }) => {
      const space = await deployed(
        source(),
        workload("app", { ...WHOLE, probe: true, spec: { progressDeadlineSeconds: 2 } }),
      );
      cluster.kubelet.failsProbe.set(space.name, (pod) => pod.config.password === "two");
      await rotate(space);
      await expectNamed(expect, space, "Failed", "failed");
      await space.kubectl(["rollout", "undo", "deployment/app"]);
      await expectNamed(expect, space, "Reverted", "reverted");
    });

    test("give way to the user of an audit record, who is remembered across a gate", async ({ expect }) => {
      const space = await deployed(
        source(),
        workload("app", { annotations: optedIn({ approval: "manual" }) }),
      );
      await rotate(space);
      await space.waits("app", "AwaitingApproval");
      await audited(space, {}, { requestURI: "/?fieldManager=rotator" });
      const { stdout } = await space.cli(["approve", "deploy/app"]);
      const message = await told(space, "rolled");
      for (const each of [stdout, message.text, (await space.event("app", "Rolled")).message])
        expect(each).toMatch(/password.*ci-bot/);
      expect(message.actor).toBe("ci-bot");
    });

    test("do not go to the user of an earlier change", async ({ expect }) => {
      const space = await deployed(source(), workload("app", { annotations: optedIn({ frozen: "true" }) }));
      await space.set("secret/db", { password: "by the bot" });
      await audited(space);
      await space.waits("app", "Frozen");
      await rotate(space);
      await space.annotate("app", { "reroll.dev/frozen": null });
      await expectNamed(expect, space, "Rolled", "rolled");
      expect((await space.event("app", "Rolled")).message).not.toContain("ci-bot");
    });
  });
});

describe("reroll.dev/settle", () => {
  shareReroll(cluster, ["serve", "--settle", "2h"]);

  const SETTLE = "reroll.dev/settle";

  /** Changes a source under these settle times, and has reroll look. */
  async function changed({ onWorkload, onNamespace, onSource, onOtherSource }) {
    const space = await cluster.space();
    await space.annotateNamespace({ [SETTLE]: onNamespace });
    await space.run(
      db("one", { [SETTLE]: onSource }),
      configMap("flags", {}, { metadata: { name: "flags", annotations: { [SETTLE]: onOtherSource } } }),
      workload("app", {
        annotations: optedIn({ settle: onWorkload }),
        env: [secretKey("db", "password"), configKey("flags", "debug", true)],
      }),
    );
    await space.checked("app");
    await space.set("secret/db", { password: "two" });
    await space.checked("app");
    return space;
  }

  const minutesLeft = async (space) => {
    const options = { env: { REROLL_KEY_NAMESPACE: "reroll-system" } };
    const { status } = await space.json(["explain", "deploy/app", "--settle", "2h"], options);
    return Math.round((Date.parse(status.until) - Date.now()) / 600_000) * 10;
  };

  test.concurrent.for([
    ["a workload", { onWorkload: "0s" }],
    ["a namespace", { onNamespace: "0s" }],
    ["a source, whatever one that has not changed says", { onSource: "0s", onOtherSource: "1h" }],
  ])("takes the place of --settle on %s", async ([, settings], { expect }) => {
    expect(await (await changed(settings)).changes("app")).toBe(1);
  });

  test.concurrent.for([
    [
      "workload's where that is longer than the source's",
      { onWorkload: "1h", onNamespace: "3h", onSource: "10m" },
    ],
    [
      "source's where that is longer than the workload's",
      { onWorkload: "0s", onNamespace: "3h", onSource: "1h" },
    ],
    ["namespace's where nothing nearer has one", { onNamespace: "1h" }],
  ])("is the %s", async ([, settings], { expect }) => {
    const space = await changed(settings);
    expect([await space.changes("app"), await minutesLeft(space)]).toEqual([0, 60]);
  });

  test.concurrent.for([
    ["workload", { onWorkload: "soon" }],
    ["namespace", { onNamespace: "soon" }],
    ["source", { onSource: "soon" }],
  ])("gets a Warning where a %s's is mistyped, and --settle holds", async ([, settings], { expect }) => {
    const space = await changed(settings);
    expect(await space.event("app", "InvalidAnnotation")).toMatchObject({
      type: "Warning",
      message: expect.stringContaining(SETTLE),
    });
    expect([await space.changes("app"), await minutesLeft(space)]).toEqual([0, 120]);
  });
});

describe.concurrent("with a reroll for each namespace", () => {
  const writesIn = (proxy) =>
    proxy.requests
      .filter(({ method, path }) => method !== "GET" && /\/(workloadrecords|deployments)\b/.test(path))
      .filter(({ query }) => !query.dryRun)
      .map(({ method, path }) => `${method} ${path.split("/")[6]}`);

  test("an index label that somebody removes comes back", async () => {
    const space = await withOwnReroll("run", QUICK);
    await space.deploy();
    await space.patchRecord("app", { metadata: { labels: { "secret.reroll.dev/db": null } } });
    await waitFor("the label", async () => "secret.reroll.dev/db" in (await space.record()).metadata.labels);
  });

  test("a workload is written to only to roll it", async ({ expect, onTestFinished }) => {
    const proxy = await apiProxy(cluster, onTestFinished);
    const space = await withOwnReroll("run", [], proxy.env);
    const ofWorkload = () => writesIn(proxy).filter((write) => write.endsWith("deployments"));
    await space.deploy(db(), workload("app", { annotations: optedIn({ approval: "manual" }) }));
    await space.set("secret/db", { password: "two" });
    await space.waits("app", "AwaitingApproval");
    expect(ofWorkload()).toEqual([]);
    await space.cli(["approve", "deploy/app"]);
    expect([await space.rolled("app"), ofWorkload(), await space.labels("app")]).toEqual([
      1,
      ["PATCH deployments"],
      {},
    ]);
  });

  test("a record gets no write from sweeps, a restart or a repeated event", async ({
    expect,
    onTestFinished,
  }) => {
    const space = await withOwnReroll("run", QUICK);
    const ids = ["app", "cold", "held"];
    await space.deploy(
      db(),
      secret("lost", { password: "one" }),
      workload("app"),
      workload("cold", { annotations: optedIn({ frozen: "true" }) }),
      workload("held", { env: [secretKey("lost", "password")] }),
    );
    await space.set("secret/db", { password: "two" });
    await space.delete("secret/lost");
    await space.rolled("app");
    for (const [i, state] of ["fresh", "pending", "held"].entries()) await recorded(space, state, ids[i]);
    await space.reroll.stop();

    const proxy = await apiProxy(cluster, onTestFinished);
    await space.start("run", QUICK, proxy.env);
    await space.reroll.send("source.changed", space.ref("secret/db"));
    for (const sweep of [{}, { pending: true }]) await space.reroll.send("sweep", sweep);
    for (const id of ids) await space.checked(id);
    expect(writesIn(proxy)).toEqual([]);
  });

  test("an audit record's user is named for the roll that it starts, and kept in the record", async ({
    expect,
  }) => {
    const space = await withOwnReroll("serve", QUICK);
    await space.run();
    await space.checked("app");
    // Or else a look at the new pods could roll before the record has come.
    await space.undisturbed("app");
    await nextSecond();
    await space.set("secret/db", { password: "two" });
    await audited(space);
    expect((await space.event("app", "Rolled")).message).toMatch(/secret\/db: password\..*ci-bot/);
    expect(await atRest(space)).toBe(1);
    expect((await recorded(space)).status.rolls).toMatchObject([
      { outcome: "Completed", changes: [{ source: "secret/db", keys: "password", actor: "ci-bot" }] },
    ]);
  });

  test("a roll comes by itself when the settle time of an annotation is over", async ({ expect }) => {
    const space = await withOwnReroll("run", [...QUICK, "--pending-interval", "0s"]);
    await space.deploy(db("one", { "reroll.dev/settle": "2s" }), workload("app"));
    const before = Date.now();
    await space.set("secret/db", { password: "two" });
    expect(await space.rolled("app")).toBe(1);
    expect((await space.rolledAt("app")) - before).toBeGreaterThanOrEqual(2000);
  });
});
