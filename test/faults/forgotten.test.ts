import { describe, expect, onTestFinished, test } from "vitest";
import { waitFor } from "../local/processes.ts";
import { compactEtcd } from "../support/age.ts";
import { useCluster } from "../support/cluster.ts";
import { audited } from "../support/feeds.ts";
import { NO_SWEEPS } from "../support/fleet.ts";
import { workload } from "../support/manifests.ts";
import { apiProxy } from "../support/servers.ts";
import { nextSecond } from "../support/space.ts";
import { atRest, db, recorded, replacePod } from "../support/stages.ts";

// A compaction is for the whole cluster, so these tests take turns on one of their own. The watch cache would hide it for a while.
const cluster = useCluster({ apiServerArgs: ["--watch-cache=false"] });

const WHOLE = { env: [], envFrom: [{ secretRef: { name: "db" } }] };

async function forget(space) {
  const { metadata } = await cluster.request("PATCH", `/api/v1/namespaces/${space.name}`, {
    metadata: { annotations: { note: crypto.randomUUID() } },
  });
  await compactEtcd(cluster.plane, metadata.resourceVersion);
}

describe("once the API server has forgotten the last writes", () => {
  test.for([
    ["was applied together with its source", async () => {}, "fresh"],
    ["has a key that was removed", (space) => space.set("secret/db", { other: null }), "possibly stale"],
    [
      "has a key that was removed, and has been labelled since, as has the source",
      async (space) => {
        await nextSecond();
        await space.set("secret/db", { other: null });
        await space.kubectl(["label", "secret/db", "seen=yes"]);
        await space.kubectl(["label", "pods", "--all", "seen=yes"]);
      },
      "possibly stale",
    ],
  ])("an install judges a pod that %s", async ([, edit, state]) => {
    const space = await cluster.space();
    await space.run(db(), workload("app", WHOLE));
    await edit(space);
    await forget(space);
    await space.start("run", NO_SWEEPS);
    await recorded(space, state);
    const { code } = await space.cli(["wait", "secret/db", "--timeout", "0s"]);
    expect([await atRest(space), code]).toEqual([0, state === "fresh" ? 0 : 1]);
  });

  test("a pod from before an edit that reroll did not see is in doubt, though that restarts nothing", async () => {
    const space = await cluster.space();
    await space.start("run", NO_SWEEPS);
    await space.deploy();
    await space.reroll.stop();
    await nextSecond();
    await replacePod(space);
    await nextSecond();
    await space.set("secret/db", { other: "y" });
    await forget(space);
    await space.start("run", NO_SWEEPS);
    await recorded(space, "possibly stale");
    expect(await atRest(space)).toBe(0);
  });

  test("a key that came and went while reroll was down leaves the pod from in between in doubt", async () => {
    const space = await cluster.space();
    await space.start("run", NO_SWEEPS);
    await space.deploy(db(), workload("app", WHOLE));
    await space.reroll.stop();
    await space.patch("secret/db", { data: { debug: btoa("on") } }, { manager: "debugger" });
    await replacePod(space);
    await space.set("secret/db", { debug: null });
    await space.kubectl([
      "patch",
      "pod",
      space.pods("app")[0].name,
      "--subresource=status",
      "-p",
      '{"status":{"message":"later"}}',
    ]);
    await forget(space);
    await space.start("run", NO_SWEEPS);
    await recorded(space, "possibly stale");
  });

  test("a wait that is under way goes on holding out for the pod that it has found", async () => {
    const [space, proxy] = [await cluster.space(), await apiProxy(cluster, onTestFinished)];
    await space.run(db(), workload("app", WHOLE));
    await space.set("secret/db", { other: null });
    await space.kubectl(["label", "pods", "--all", "seen=yes"]);
    const waiting = space.cli(["wait", "secret/db", "--timeout", "6s"], { env: proxy.env });
    const hasLookedBack = ({ path, query, status }) =>
      path.endsWith("/pods") && query.resourceVersionMatch && status;
    await waitFor("a look back", () => proxy.requests.some(hasLookedBack));
    await forget(space);
    expect((await waiting).code).toBe(1);
  });

  test("only a change that reroll has recorded satisfies --changed-since", async () => {
    const space = await cluster.space();
    await space.start("run", NO_SWEEPS);
    await space.deploy(db(), workload("app", WHOLE));
    await nextSecond();
    const since = ["--changed-since", new Date().toISOString()];
    await nextSecond();
    await space.set("secret/db", { other: "y" });
    await space.rolled("app");
    await forget(space);
    expect((await space.cli(["wait", "secret/db:other", ...since])).code).toBe(0);
    expect((await space.cli(["wait", "secret/db:password", ...since, "--timeout", "0s"])).code).toBe(1);
  });

  test("a change still rolls, and names no user", async () => {
    const space = await cluster.space();
    await space.start("serve");
    await space.run();
    await space.checked("app");
    await nextSecond();
    await space.set("secret/db", { password: "two" });
    await forget(space);
    await audited(space);
    expect((await space.event("app", "Rolled")).message).toContain('written by the field manager "tester"');
  });
});
