import { test as base, inject } from "vitest";
import { Installation, SHARED } from "./chart.ts";
import { NodeSpace } from "./space.ts";

/** The namespace is gone by the time that anybody reads the failure, so this prints what it held. */
async function describeFailure(space, task) {
  const decisions = (await space.reroll?.decisions(space.name)) ?? [];
  const lines = decisions.map(({ workload, decision, write }) =>
    [workload.name, decision.action, decision.reason, write.result].join(" "),
  );
  const objects = await space.kubectl(["get", "pods,events"]);
  console.error(`${task.name}\n${objects}\nThe last decisions:\n${lines.slice(-30).join("\n")}`);
}

async function lend(space, task, use) {
  await use(space);
  if (task.result?.state === "fail") await describeFailure(space, task);
  await space.remove();
}

/**
 * Gives a test a namespace of its own. In `space` the shared installation acts. In `bareSpace` none does,
 * until `install(values)` gives it one of its own.
 */
export const test = base.extend({
  space: async ({ task }, use) => {
    const space = await NodeSpace.create(SHARED);
    space.reroll = new Installation(inject("sharedInstallation"));
    await lend(space, task, use);
  },
  bareSpace: async ({ task }, use) => {
    const space = await NodeSpace.create();
    await lend(space, task, use);
    await space.reroll?.home.remove();
  },
  install: async ({ bareSpace: space }, use) => {
    await use(async (values, version) => {
      space.reroll = await Installation.create({ namespaces: [space.name], ...values }, version);
      return space.reroll;
    });
  },
});
