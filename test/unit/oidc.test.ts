import {
  chmodSync,
  existsSync,
  lstatSync,
  readFileSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { basename, delimiter } from "node:path";
import { text } from "node:stream/consumers";
import { afterEach, expect, onTestFinished, test, vi } from "vitest";
import { parse } from "yaml";
import { findConnection } from "../../infra/node/connection.ts";
import { describeError } from "../../shared/errors.ts";
import { kubeconfigText } from "../local/control-plane.ts";
import { certificateChain } from "../support/certificates.ts";
import { useFiles } from "../support/journal.ts";
import { serve } from "../support/servers.ts";

const file = useFiles();
const chain = await certificateChain();

afterEach(() => vi.useRealTimers());

const jwt = (sub, seconds) =>
  `e30.${Buffer.from(JSON.stringify({ sub, exp: Date.now() / 1000 + seconds })).toString("base64url")}.x`;
const expire = () => vi.setSystemTime(Date.now() + 3_600_000);
const configIn = (path) => parse(readFileSync(path, "utf8")).users[0].user["auth-provider"].config;

/** An issuer that takes each refresh token once. Its nth ID token has the subject `id-n`. */
async function startIssuer({ accepts = (form) => form.client_id === "kube", rotates = true, answer } = {}) {
  const issuer = { grants: 0, refreshToken: "hunter2-0" };
  const handler = async (request, response) => {
    const send = (status, body) => response.writeHead(status).end(JSON.stringify(body));
    if (request.url === "/realm/.well-known/openid-configuration")
      return send(200, { issuer: `${url}/realm`, token_endpoint: `${url}/token` });
    if (request.url !== "/token") return send(404, {});
    if (answer) return send(...answer);
    const form = Object.fromEntries(new URLSearchParams(await text(request)));
    if (!accepts(form, request.headers.authorization)) return send(401, { error: "invalid_client" });
    if (form.grant_type !== "refresh_token" || form.refresh_token !== issuer.refreshToken)
      return send(400, { error: "invalid_grant", error_description: `${form.refresh_token} is spent` });
    issuer.grants++;
    if (rotates) issuer.refreshToken = `hunter2-${issuer.grants}`;
    send(200, {
      id_token: jwt(`id-${issuer.grants}`, 600),
      ...(rotates && { refresh_token: issuer.refreshToken }),
    });
  };
  const { url } = await serve(handler, onTestFinished, chain.tls);
  issuer.kubeconfig = (settings = {}) => {
    const config = {
      "idp-issuer-url": `${url}/realm/`,
      "idp-certificate-authority-data": btoa(chain.intermediate),
      "client-id": "kube",
      "id-token": jwt("first", -1),
      "refresh-token": "hunter2-0",
      ...settings,
    };
    return kubeconfigText({ server: "https://127.0.0.1:1" }, { "auth-provider": { name: "oidc", config } });
  };
  return issuer;
}

/** Stands for one process. Gives a function that tells the subject of the token that it would send. */
async function client(KUBECONFIG) {
  const { credentials } = await findConnection({}, { KUBECONFIG });
  return async () => {
    const { authorization } = (await credentials(false)).headers;
    return JSON.parse(Buffer.from(authorization.split(".")[1], "base64url")).sub;
  };
}

test("an expired token is refreshed once, and again with the rotated refresh token", async () => {
  const issuer = await startIssuer();
  const subject = await client(file(issuer.kubeconfig()));
  expect([...(await Promise.all([subject(), subject()])), await subject()]).toEqual(["id-1", "id-1", "id-1"]);
  expire();
  expect(await subject()).toBe("id-2");
});

test.for([
  ["no ID token", () => ({ "id-token": undefined })],
  ["an ID token that is no JWT", () => ({ "id-token": "x" })],
  ["an ID token in its last seconds", () => ({ "id-token": jwt("first", 5) })],
  [
    "an authority in a file beside the kubeconfig",
    () => ({
      "idp-certificate-authority-data": undefined,
      "idp-certificate-authority": basename(file(chain.root)),
    }),
  ],
])("a refresh with %s", async ([, settings]) => {
  const subject = await client(file((await startIssuer()).kubeconfig(settings())));
  expect(await subject()).toBe("id-1");
});

test.for([
  ["a header", (_form, authorization) => authorization === `Basic ${btoa("kube:a%3Ab")}`],
  ["the form", (form, authorization) => !authorization && form.client_secret === "a:b"],
])("an issuer that wants the client's secret in %s", async ([, accepts]) => {
  const subject = await client(file((await startIssuer({ accepts })).kubeconfig({ "client-secret": "a:b" })));
  expect(await subject()).toBe("id-1");
});

test("a refresh token that the issuer does not replace is kept", async () => {
  const subject = await client(file((await startIssuer({ rotates: false })).kubeconfig()));
  await subject();
  expire();
  expect(await subject()).toBe("id-2");
});

test("the new tokens go into the file that defines the user, and the rest of it stays", async () => {
  const before = `# mine\n${(await startIssuer()).kubeconfig().replaceAll("local", "007")}`;
  const [other, path] = [file("kind: Config\n"), file(before)];
  chmodSync(path, 0o600);
  symlinkSync(path, `${path}-link`);
  await (await client([other, `${path}-link`].join(delimiter)))();
  const withoutTokens = (content) => content.replace(/(id|refresh)-token: .*/g, "");
  expect(configIn(path)["refresh-token"]).toBe("hunter2-1");
  expect(withoutTokens(readFileSync(path, "utf8"))).toBe(withoutTokens(before));
  expect(readFileSync(other, "utf8")).toBe("kind: Config\n");
  expect([statSync(path).mode & 0o777, lstatSync(`${path}-link`).isSymbolicLink()]).toEqual([0o600, true]);
  expect(existsSync(`${path}-link.lock`)).toBe(false);
});

test("a kubeconfig in JSON stays JSON", async () => {
  const path = file(JSON.stringify(parse((await startIssuer()).kubeconfig({ "id-token": undefined }))));
  await (await client(path))();
  expect(JSON.parse(readFileSync(path, "utf8")).users[0].user["auth-provider"].config).toMatchObject({
    "id-token": expect.stringMatching(/^e30\./),
    "refresh-token": "hunter2-1",
  });
});

test("two processes with one kubeconfig use each other's tokens", async () => {
  const path = file((await startIssuer()).kubeconfig());
  const [one, other] = [await client(path), await client(path)];
  expect([await one(), await other()]).toEqual(["id-1", "id-1"]);
  expire();
  expect([await other(), await one()]).toEqual(["id-2", "id-2"]);
});

test("when the kubeconfig cannot be written, a warning says so and the tokens are kept in memory", async () => {
  const warn = vi.spyOn(process, "emitWarning").mockImplementation(() => {});
  onTestFinished(() => warn.mockRestore());
  const path = file((await startIssuer()).kubeconfig());
  writeFileSync(`${path}.lock`, "");
  const subject = await client(path);
  expect(await subject()).toBe("id-1");
  expire();
  expect(await subject()).toBe("id-2");
  expect(configIn(path)["refresh-token"]).toBe("hunter2-0");
  expect(warn.mock.calls[0][0]).toMatch(/Could not save the new OIDC tokens .*\.lock exists/);
  expect(existsSync(`${path}.lock`)).toBe(true);
});

test.for([
  [{}, { "refresh-token": "hunter2-spent" }, /HTTP 400, invalid_grant.* Log in again/],
  [{}, { "refresh-token": undefined }, /has no refresh-token/],
  [{}, { "client-id": undefined }, /has no client-id/],
  [{}, { "idp-issuer-url": "issuer" }, /idp-issuer-url is not a URL/],
  [
    {},
    { "idp-certificate-authority-data": btoa(chain.sibling) },
    /cannot reach https:\/\/127.0.0.1:\d+ \(UNABLE_TO/,
  ],
  [{ answer: [200, { access_token: "hunter2" }] }, {}, /gave no id_token/],
  [{ answer: [500, { error: "hunter2-0 broke it" }] }, {}, /HTTP 500\)/],
])("a failed refresh names its cause, and no token: %#", async ([options, settings, cause]) => {
  const subject = await client(file((await startIssuer(options)).kubeconfig(settings)));
  const message = await subject().catch(describeError);
  expect(message).toMatch(cause);
  expect(message).not.toContain("hunter2");
});
