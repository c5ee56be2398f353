import { secret } from "../support/manifests.ts";
import { app } from "./support/apps.ts";
import { test } from "./support/test.ts";

test("a real container prints its config", async ({ bareSpace: space, expect }) => {
  await space.run(secret("db", { password: "one" }), app("app"));
  await expect.poll(() => space.printed("app")).toEqual(["one"]);
});
