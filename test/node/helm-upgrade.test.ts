import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe } from "vitest";
import { configKey, configMap, secret, secretKey } from "../support/manifests.ts";
import { nextSecond } from "../support/space.ts";
import { app } from "./support/apps.ts";
import { cluster, target } from "./support/cluster.ts";
import { test } from "./support/test.ts";

const [FIRST, SECOND] = target.appImages;

/** Installs or upgrades a user's chart, which has a Deployment and its two sources. */
async function release(space, image, value) {
  const chart = join(target.folder, space.name);
  const env = [secretKey("db", "password"), configKey("settings", "mode")];
  const objects = [
    secret("db", { password: value }),
    configMap("settings", { mode: value }),
    app("app", { image, env, spec: { replicas: 2 } }),
  ];
  mkdirSync(join(chart, "templates"), { recursive: true });
  writeFileSync(join(chart, "Chart.yaml"), "apiVersion: v2\nname: shop\nversion: 1.0.0\n");
  writeFileSync(
    join(chart, "templates/all.yaml"),
    objects.map((each) => JSON.stringify(each)).join("\n---\n"),
  );
  await cluster.tool("helm", ["upgrade", "--install", "shop", chart, "-n", space.name]);
}

describe.concurrent("helm upgrade of an app", () => {
  test.for([
    ["image and config", SECOND],
    ["config alone", FIRST],
  ])("of %s is one rollout", async ([, image], { space, expect }) => {
    await release(space, FIRST, "one");
    await space.prints("app", "one");
    await space.tracked("app");
    await nextSecond();

    await release(space, image, "two");
    await space.prints("app", "two");
    expect(await space.settled("app")).toBe(1);
    expect(await space.printed("app", "mode")).toEqual(["two", "two"]);
    expect((await space.pods("app")).map(({ spec }) => spec.containers[0].image)).toEqual([image, image]);
    expect(await space.status("app")).toMatchObject({ state: "fresh" });
  });
});
