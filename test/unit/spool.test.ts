import { expect, test, vi } from "vitest";
import { Spool } from "../../infra/spool.ts";
import { gate } from "../support/servers.ts";

test("a spool whose outlet is stuck keeps 16 MiB in order, and drops and reports the rest", async () => {
  const [{ open, opened }, written] = [gate(), []];
  const observers = { log: { error: vi.fn() }, metrics: { journal: vi.fn() } };
  const spool = new Spool((json) => opened.then(() => written.push(JSON.parse(json).id)), observers);
  for (let id = 0; id < 20; id++) spool.add({ id, data: "x".repeat(1 << 20) });
  open();
  await spool.flush();
  expect(written).toEqual([...Array(15).keys()]);
  expect(observers.metrics.journal.mock.calls.filter(([outcome]) => outcome === "dropped")).toHaveLength(5);
  expect(observers.log.error).toHaveBeenCalledWith(expect.stringContaining("Dropping records"));
});
