import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { parse } from "yaml";
import { findConnection } from "../../infra/node/connection.ts";
import { kubeconfigText } from "../local/control-plane.ts";

const folder = mkdtempSync(join(tmpdir(), "reroll-kubeconfig-"));
afterAll(() => rmSync(folder, { recursive: true }));

const CLEAN = kubeconfigText({ server: "https://127.0.0.1:1" }, { token: "hunter2" });

function file(content) {
  const path = join(folder, crypto.randomUUID());
  writeFileSync(path, content);
  return path;
}

async function read(choice, env = {}) {
  const { server, credentials } = await findConnection(choice, { HOME: folder, ...env });
  return { server, ...(await credentials(false)).headers };
}

test.for([
  ["CRLF", CLEAN.replaceAll("\n", "\r\n")],
  ["CR", CLEAN.replaceAll("\n", "\r")],
  ["a byte-order mark", `\ufeff${CLEAN}`],
  ["UTF-16, as PowerShell writes it", Buffer.from(`\ufeff${CLEAN}`, "utf16le")],
  ["big-endian UTF-16", Buffer.from(`\ufeff${CLEAN}`, "utf16le").swap16()],
  ["JSON", JSON.stringify(parse(CLEAN), null, "\t")],
  ["document markers", `# mine\n---\n${CLEAN}---\n`],
  ["a name that looks like a number", CLEAN.replaceAll("local", "007")],
  ["a server with no scheme and a slash", CLEAN.replace("https://127.0.0.1:1", "127.0.0.1:1/")],
])("a kubeconfig with %s", async ([, content]) => {
  expect(await read({ kubeconfig: file(content) })).toEqual({
    server: "https://127.0.0.1:1",
    authorization: "Bearer hunter2",
  });
});

test("KUBECONFIG merges as in kubectl: the first definition wins, and missing files are passed over", async () => {
  const second = kubeconfigText({ server: "https://127.0.0.1:2" }, { token: "second" });
  const KUBECONFIG = [
    "/absent",
    file(""),
    file(CLEAN),
    file(second),
    file(second.replaceAll("local", "other")),
  ].join(delimiter);
  expect((await read({}, { KUBECONFIG })).server).toBe("https://127.0.0.1:1");
  expect(await read({ context: "other" }, { KUBECONFIG })).toEqual({
    server: "https://127.0.0.1:2",
    authorization: "Bearer second",
  });
  expect((await read({ kubeconfig: file(second) }, { KUBECONFIG })).server).toBe("https://127.0.0.1:2");
});

test("impersonation is passed on", async () => {
  const kubeconfig = file(
    kubeconfigText({ server: "https://127.0.0.1:1" }, { as: "jo", "as-groups": ["a", "b"] }),
  );
  expect(await read({ kubeconfig })).toMatchObject({
    "impersonate-user": "jo",
    "impersonate-group": ["a", "b"],
  });
});

test("an OIDC token that is still valid is used", async () => {
  const token = `e30.${Buffer.from('{"exp":99999999999}').toString("base64url")}.x`;
  const user = { "auth-provider": { name: "oidc", config: { "id-token": token } } };
  expect(
    (await read({ kubeconfig: file(kubeconfigText({ server: "https://127.0.0.1:1" }, user)) })).authorization,
  ).toBe(`Bearer ${token}`);
});

test.for([
  [CLEAN.replace("token: hunter2", "token: hunter2: x"), /not valid YAML: .* at line 16/],
  [CLEAN.replace("token: hunter2", "token: *hunter2"), /not valid YAML/],
  ["hunter2", /is not a kubeconfig/],
  ["", /names no context to use/],
  [CLEAN.replace("server:", "sever:"), /needs a server/],
])("a broken kubeconfig is named, and not quoted: %#", async ([content, message]) => {
  const error = await read({ kubeconfig: file(content) }).catch((error) => error);
  expect(error.message).toMatch(message);
  expect(error.message).not.toContain("hunter2");
});
