import { describe, test } from "vitest";
import { z } from "zod";
import { listAndWatch } from "../../infra/bridge/list-watch.ts";
import { WORKLOAD_KINDS } from "../../shared/workloads/kinds.ts";
import { waitFor } from "../local/processes.ts";
import { injectOnUpdate, MUTATING_POLICIES, refuseUpdates } from "../support/admission.ts";
import { useCluster } from "../support/cluster.ts";
import { secret, workload } from "../support/manifests.ts";
import { nextSecond } from "../support/space.ts";

const cluster = useCluster({ apiServerArgs: MUTATING_POLICIES });

async function deployed() {
  const space = await cluster.space();
  await space.start();
  await space.deploy();
  return space;
}

/** Plays an operator: whenever `undo` gives a patch for the Deployment, it is applied. */
function operate(space, undo, onTestFinished) {
  const stop = new AbortController();
  const operator = { writes: 0 };
  const onChange = (object) => {
    const patch = undo(object);
    if (!patch) return;
    patch.metadata = { ...patch.metadata, resourceVersion: object.metadata.resourceVersion };
    space.patch("app", patch, { manager: "shop-operator" }).then(
      () => operator.writes++,
      () => {},
    );
  };
  const target = { resource: WORKLOAD_KINDS[0], namespace: space.name };
  listAndWatch(
    cluster.plane.api,
    { target, schema: z.any(), timeout: 600_000, onChange, onList: (all) => all.forEach(onChange) },
    stop.signal,
  );
  onTestFinished(() => stop.abort());
  return operator;
}

const hasOurAnnotations = (object) => object.spec.template.metadata.annotations?.["reroll.dev/rolled-at"];
const withoutAnnotations = { spec: { template: { metadata: { annotations: null } } } };

describe.concurrent("labels that were exported to Git", () => {
  test.for([[[]], [["--server-side", "--force-conflicts"]]])(
    "roll nothing when applied %j after a roll",
    async ([flags], { expect }) => {
      const space = await deployed();
      const exported = workload("app", { metadata: { labels: await space.labels("app") } });
      await space.apply([exported], ...flags);
      await space.set("secret/db", { password: "two" });
      expect(await space.rolled("app")).toBe(1);
      const ours = await space.labels("app");
      await nextSecond();
      await space.set("secret/db", { other: "makes the source newer than the pod" });

      await space.apply([exported], ...flags);
      await expect.poll(() => space.labels("app"), { timeout: 30_000 }).toEqual(ours);
      const { resourceVersion } = (await space.get("app")).metadata;
      expect(await space.checked("app")).toBe(1);
      expect((await space.get("app")).metadata.resourceVersion).toBe(resourceVersion);

      await space.set("secret/db", { password: "three" });
      expect(await space.rolled("app", 2)).toBe(2);
    },
  );

  test("are taken back even when they hold the present value, and markers among them count for nothing", async ({
    expect,
  }) => {
    const space = await deployed();
    const labels = await space.labels("app");
    await space.reroll.stop();
    await space.patch("app", { metadata: { labels: null } });
    await space.patch("app", { metadata: { labels: { ...labels, "reroll.dev/pending": "1.1.all.0" } } });
    await space.start();
    await space.logged({ message: "Recorded" });
    expect(await space.checked("app")).toBe(0);

    await space.set("secret/db", { password: "two" });
    expect(await space.rolled("app")).toBe(1);
    await space.logged({ message: "Rolled", reason: "Changed" });
  });
});

describe.concurrent("an owner", () => {
  test.for([
    ["the template", withoutAnnotations],
    ["the template and the labels", { ...withoutAnnotations, metadata: { labels: null } }],
  ])("that reverts %s is reported once, and not fought", async ([, revert], { expect, onTestFinished }) => {
    const space = await deployed();
    cluster.kubelet.pulling.add(space.name);
    const operator = operate(space, (object) => hasOurAnnotations(object) && { ...revert }, onTestFinished);
    await nextSecond();
    await space.set("secret/db", { password: "two" });
    expect((await space.event("app", "Reverted")).message).toContain("secret/db");
    await space.rolledOut("app");
    expect(await space.checked("app")).toBe(2);
    expect(await space.checked("app")).toBe(2);
    expect(operator.writes).toBe(1);
    expect(await space.events("app", "Reverted")).toHaveLength(1);
  });

  test("that keeps removing our labels is named, and we back off, also after a restart", async ({
    expect,
    onTestFinished,
  }) => {
    const space = await cluster.space();
    await space.create(secret("db", { password: "one" }));
    await cluster.request("POST", `/apis/apps/v1/namespaces/${space.name}/deployments`, workload("app"), {
      manager: "shop-operator",
    });
    await space.rolledOut("app");
    const operator = operate(
      space,
      (object) => object.metadata.labels && { metadata: { labels: null } },
      onTestFinished,
    );
    await space.start();
    expect((await space.event("app", "BackingOff")).message).toContain('"shop-operator"');

    await space.reroll.stop();
    await space.start();
    await space.logged({ reason: "BackingOff" });
    expect(await space.checked("app")).toBe(0);
    expect(operator.writes).toBeLessThanOrEqual(7);
    expect(space.reroll.find({ message: "Recorded" })).toEqual([]);
  });
});

describe.concurrent("admission", () => {
  test("a workload whose template a policy would change is skipped, with a warning", async ({ expect }) => {
    const space = await cluster.space();
    await space.run();
    await injectOnUpdate(space, "app");
    await space.start();
    await space.event("app", "AdmissionAltersTemplate");
    expect(await space.checked("app")).toBe(0);
    expect(await space.labels("app")).toEqual({});

    await space.setImage("app", "app:2");
    await space.tracked("app");
    expect(await space.checked("app")).toBe(1);
  });

  test("such a policy does not restart a frozen workload through the label of a change that is settling", async ({
    expect,
  }) => {
    const space = await deployed();
    await space.annotate("app", { "reroll.dev/frozen": "true" });
    await injectOnUpdate(space, "app");
    await space.set("secret/db", { password: "two" });
    await space.event("app", "AdmissionAltersTemplate");
    expect([await space.checked("app"), space.passwords("app")]).toEqual([0, ["one"]]);

    await space.annotate("app", { "reroll.dev/frozen": null });
    await waitFor("the new value", () => space.passwords("app").join() === "two");
  });

  test("nor does it restart a workload through the label that ends a rollout", async ({ expect }) => {
    const space = await deployed();
    cluster.kubelet.pulling.add(space.name);
    await space.set("secret/db", { password: "two" });
    await space.marked("app", "rolling");
    await injectOnUpdate(space, "app");
    cluster.kubelet.pulling.delete(space.name);
    await space.rolledOut("app");
    expect(await space.checked("app")).toBe(1);
  });

  test("a workload whose write is refused does not stop the others", async ({ expect }) => {
    const space = await cluster.space();
    await space.start();
    await space.deploy(secret("db", { password: "one" }), workload("a"), workload("b"), workload("c"));
    await refuseUpdates(space, "a");
    await space.set("secret/db", { password: "two" });
    expect([await space.rolled("b"), await space.rolled("c"), await space.checked("a")]).toEqual([1, 1, 0]);
    expect((await space.event("a", "WriteRefused")).message).toContain("frozen for the holidays");
    expect(await space.events("a", "Rolled")).toEqual([]);

    await cluster.request(
      "DELETE",
      `/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings/${space.name}`,
    );
    await waitFor("a sweep to catch up", async () => {
      await space.reroll.send("sweep", {});
      return (await space.changes("a")) === 1;
    });
  });
});
