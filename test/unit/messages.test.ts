import { expect, test } from "vitest";
import { messageFor } from "../../shared/notify/messages.ts";

const about = { workload: { kind: { kind: "Deployment" }, namespace: "shop", name: "app" } };
const textOf = (changes, actor) =>
  messageFor(about, { kind: "rolled", at: 0, reason: "Changed", sources: [], detail: "", changes, actor })
    .text;

test("a notification names each source's own author, if they differ", () => {
  const changes = [
    { source: "secret/db", keys: "password", actor: "alice" },
    { source: "configmap/settings", keys: "mode", actor: "bob" },
  ];
  const text = textOf(changes);
  expect(text).toContain("secret/db was written by alice.");
  expect(text).toContain("configmap/settings was written by bob.");
  expect(text).not.toContain("After a write");
});

test("a notification names one author of all its changes once", () => {
  const changes = ["secret/db", "configmap/settings"].map((source) => ({ source, actor: "alice" }));
  expect(textOf(changes, "alice").match(/alice/g)).toHaveLength(1);
});
