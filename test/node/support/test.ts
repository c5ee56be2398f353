import { test as base } from "vitest";
import { NodeSpace } from "./space.ts";

/** Gives a test `bareSpace`, a namespace of its own in which no reroll acts. */
export const test = base.extend({
  bareSpace: async ({ task: _task }, use) => {
    const space = await NodeSpace.create();
    await use(space);
    await space.remove();
  },
});
