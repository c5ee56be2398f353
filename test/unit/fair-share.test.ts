import { expect, test } from "vitest";
import { FairShare } from "../../shared/fair-share.ts";

test("each lane that hangs leaves half of the free places, and a place that is given back goes to the poorest", async () => {
  const share = new FairShare(8);
  const held = { a: [], b: [], c: [], d: [], e: [] };
  const counts = async () => {
    await new Promise(setImmediate);
    return Object.values(held).map(({ length }) => length);
  };
  for (const [lane, places] of Object.entries(held))
    for (let i = 0; i < 10; i++) share.enter(lane).then((leave) => places.push(leave));
  expect(await counts()).toEqual([4, 2, 1, 1, 0]);
  const leave = held.a.pop();
  leave();
  leave();
  expect(await counts()).toEqual([3, 2, 1, 1, 1]);
});
