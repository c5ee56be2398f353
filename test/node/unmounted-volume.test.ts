import { describe } from "vitest";
import { secret, secretKey } from "../support/manifests.ts";
import { app } from "./support/apps.ts";
import { test } from "./support/test.ts";

describe.concurrent("a volume that no container mounts", () => {
  test.for([
    ["Secret", { secret: { secretName: "absent" } }],
    ["ConfigMap", { configMap: { name: "absent" } }],
    ["projected Secret", { projected: { sources: [{ secret: { name: "absent" } }] } }],
  ])("does not hold a roll back when its %s is missing", async ([, volume], { space, expect }) => {
    const options = {
      env: [secretKey("db", "password")],
      volumes: [{ name: "spare", ...volume }],
      volumeMounts: [],
    };
    await space.deploy(secret("db", { password: "one" }), app("app", options));
    await space.prints("app", "one");

    await space.setAndAwaitDecision("secret/db", { password: "two" }, ["app"]);
    expect((await space.status("app")).state).not.toBe("held");
    await space.prints("app", "two");
    expect(await space.settled("app")).toBe(1);
    expect(await space.status("app")).toMatchObject({ state: "fresh" });
  });
});
