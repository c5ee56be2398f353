import { describe } from "vitest";
import { ON, secret } from "../support/manifests.ts";
import { operate } from "../support/operator.ts";
import { nextSecond } from "../support/space.ts";
import { onOneNode, parsePrinted } from "./support/apps.ts";
import { until } from "./support/cluster.ts";
import { test } from "./support/test.ts";

// Any kind that reroll does not know will do for the owner, and this one needs no CRD.
const ID = "lease/app";

async function passwords(space) {
  const logs = await Promise.all((await space.list("pods")).map((pod) => space.log(pod)));
  return logs.map((log) => parsePrinted(log)?.password).join();
}

async function operated(space, source, onTestFinished) {
  await space.create(source, {
    apiVersion: "coordination.k8s.io/v1",
    kind: "Lease",
    metadata: { name: "app" },
  });
  const podOf = () => ({ annotations: ON, spec: onOneNode("app", { probe: true }).spec.template.spec });
  const operator = operate(space, await space.get(ID), { "app-0": {}, "app-1": {} }, podOf, onTestFinished);
  await until("both pods to print", async () => (await passwords(space)) === "old,old");
  await space.recorded(ID);
  operator.made.length = 0;
  return operator;
}

describe.concurrent("pods that an operator makes", () => {
  test("get a new value one at a time, and wait ends only then", async ({
    space,
    expect,
    onTestFinished,
  }) => {
    const operator = await operated(space, secret("db", { password: "old" }), onTestFinished);
    await space.set("secret/db", { password: "new" });
    const { code } = await space.cli(["wait", "secret/db", "--timeout", "2m"]);
    expect([code, await passwords(space), operator.made]).toEqual([0, "new,new", ["app-1", "app-0"]]);
    await space.recorded(ID);
  });

  test("are stale if their node gives them its copy of a replaced immutable source", async ({
    space,
    expect,
    onTestFinished,
  }) => {
    const source = { ...secret("db", { password: "old" }), immutable: true };
    const operator = await operated(space, source, onTestFinished);
    await nextSecond();
    await space.delete("secret/db");
    await space.create(secret("db", { password: "new" }));
    await space.recorded(ID, "stale");
    await until(
      "both new pods to print",
      async () => operator.made.length === 2 && (await passwords(space)) === "old,old",
    );
    expect((await space.cli(["wait", "secret/db", "--timeout", "0s"])).code).toBe(1);
  });
});
