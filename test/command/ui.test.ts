import { beforeAll, describe, test } from "vitest";
import { waitFor } from "../local/processes.ts";
import { accessibilityFaults, hasChromium, shows, useBrowser } from "../support/browser.ts";
import { useCluster } from "../support/cluster.ts";
import { allHave, crashOnBad } from "../support/fleet.ts";
import { workload } from "../support/manifests.ts";
import { startPin } from "../support/pins.ts";
import { PATCH, VIEW } from "../support/rules.ts";
import { apiProxy } from "../support/servers.ts";
import { nextSecond } from "../support/space.ts";
import { db, optedIn, recorded } from "../support/stages.ts";
import { startUi } from "../support/ui.ts";

const cluster = useCluster();
const openPage = useBrowser();

const WEBHOOK = { pinned: "true" };
const PINS = { REROLL_PIN_SECRETS: "true" };

const ofSources = ({ requests }) => requests.filter(({ path }) => /\/(secrets|configmaps)/.test(path));
const button = (page, name) => page.getByRole("button", { name, exact: true });

/** Presses a button, checks the command that its confirmation shows, confirms, and waits for the result. */
async function press(page, name, command, result) {
  await button(page, name).click();
  await shows(page, "dialog code", command);
  await page.click("dialog [type=submit]");
  await shows(page, "dialog [role=status]", result);
  await button(page, "Close").click();
}

// It has a reroll of its own, so it comes before the one that serves all namespaces.
test("a new pod that may have its node's old copy is not shown as having the present value", async ({
  expect,
}) => {
  const space = await cluster.space();
  await space.start("run", ["--settle", "0s"]);
  await space.deploy({ ...db(), immutable: true }, workload("app"));
  await space.delete("secret/db");
  await space.create({ ...db("two"), immutable: true });
  await recorded(space, "stale");
  const ui = await startUi(["-n", space.name], { KUBECONFIG: cluster.kubeconfig() });
  const shown = async () =>
    JSON.stringify(await ui.get(`workload?cluster=local&namespace=${space.name}&name=deployment/app`));
  await expect.poll(shown, { timeout: 20_000 }).toMatch(/"has":"unknown"/);
  expect([await shown(), space.passwords("app")]).toEqual([
    expect.stringContaining("A restart does not help"),
    ["one"],
  ]);
});

describe.skipIf(!hasChromium).concurrent("reroll ui on a cluster", { timeout: 240_000 }, () => {
  beforeAll(async () => {
    cluster.reroll = await cluster.launch(["run", "--settle", "0s"], PINS).ready();
    await startPin(await cluster.space(WEBHOOK), WEBHOOK, { env: PINS });
  });

  test("a viewer follows a halt to its pod by keyboard, and can resume only with the right", async ({
    expect,
    onTestFinished,
  }) => {
    const space = await cluster.space();
    const user = await cluster.account();
    await user.grant(VIEW, space.name);
    const proxy = await apiProxy(cluster, onTestFinished, user.token);
    const ui = await startUi(["-n", space.name], proxy.env);
    const { page, requests, errors } = await openPage(ui.address);
    await shows(page, "main", /Nothing is wrong.*tracks no workload here.*kubectl annotate/);

    const soaks = { probe: true, annotations: optedIn({ soak: "1h" }) };
    await space.deploy(db("first-value"), ...["a", "b", "c"].map((name) => workload(name, soaks)));
    await shows(page, "main", /3 workloads tracked.*No change yet/);
    crashOnBad(space);
    await nextSecond();
    await space.set("secret/db", { password: "bad" });
    await shows(
      page,
      "main",
      /1 change needs attention.*secret\/db \S+ halted password .* by tester 0 of 3 done · wave 1 of 2 deployment\/\w 1 of 1 new pods exit with code 1/,
    );
    expect(await page.getAttribute(".bar", "aria-label")).toBe("Wave 1: 1 failed. Wave 2: 2 waiting");
    expect(await accessibilityFaults(page)).toEqual([]);

    for (const key of ["/", "Tab", "Enter"]) await page.keyboard.press(key);
    const broken = (await space.change({ state: "halted" })).haltedBy.split("/")[1];
    const { name: pod } = space.pods(broken).find(({ config }) => config.password === "bad");
    await shows(
      page,
      "main",
      new RegExp(`What failed.*exit with code 1.*Pod ${pod}: .*with code 1.*Put a working value`),
    );
    await shows(
      page,
      ".timeline",
      new RegExp(`Wave 1 1 workload deployment/${broken} failed.*Wave 2 2 workloads`),
    );
    expect(await accessibilityFaults(page)).toEqual([]);
    expect(await page.locator(".buttons button:disabled").allInnerTexts()).toEqual([
      "Resume",
      "Freeze",
      "Freeze namespace",
    ]);
    await shows(page, ".buttons", /You may not patch sourcerecords/);
    const resume = { verb: "resume", cluster: "local", namespace: space.name, target: "secret/db" };
    expect(await ui.act(resume)).toMatchObject({ ok: false });
    expect((await space.queue()).state).toBe("halted");

    await page.click(".lane a >> nth=0");
    await shows(
      page,
      "main",
      new RegExp(
        `Dependencies.*secret/db failed password.*${pod} .*present value of secret/db.*no pins.*History.*failed Changed`,
      ),
    );
    await page.goBack();
    await page.click(".lane a >> nth=1");
    await page.reload();
    await shows(
      page,
      "main",
      /Another consumer has failed.*pending password password by tester.*older value of secret\/db/,
    );
    expect(await accessibilityFaults(page)).toEqual([]);
    await page.click("nav >> text=Graph");
    await shows(page, ".graph", /secret\/db halted deployment/);
    expect([await page.locator(".graph path").count(), await accessibilityFaults(page)]).toEqual([3, []]);

    await user.grant(PATCH, space.name);
    await page.click(".graph >> text=secret/db");
    await press(
      page,
      "Resume",
      new RegExp(`^reroll resume secret/db -n ${space.name} --context local$`),
      /goes on to 2 workloads/,
    );
    await waitFor(
      "another consumer to get the value",
      () => ["a", "b", "c"].filter((name) => space.passwords(name).includes("bad")).length > 1,
    );
    expect([ofSources(proxy), requests.filter((url) => !url.startsWith(ui.origin)), errors]).toEqual([
      [],
      [],
      [],
    ]);
    await page.close();
  });

  test("freeze, approve and promote do what their commands do, and only to the change that was seen", async ({
    expect,
  }) => {
    const space = await cluster.space();
    const manual = { annotations: optedIn({ approval: "manual", soak: "1h" }) };
    await space.deploy(db(), workload("a", manual), workload("b", manual));
    const ui = await startUi(["-n", space.name], { KUBECONFIG: cluster.kubeconfig() });
    const { page } = await openPage(ui.address);

    await button(page, "Freeze namespace").click();
    await page.getByLabel("Until").fill("soon");
    await page.keyboard.press("Enter");
    await shows(page, "dialog", /--until takes a duration/);
    await page.getByLabel("Until").fill("2h");
    await page.getByLabel("Reason").fill("it's <b>late");
    await shows(
      page,
      "dialog code",
      /^reroll freeze namespace\/\S+ --until 2h --reason 'it'\\''s <b>late' --context local$/,
    );
    expect(await accessibilityFaults(page)).toEqual([]);
    await page.keyboard.press("Enter");
    await shows(page, "dialog", /Frozen until/);
    await page.keyboard.press("Escape");
    await shows(page, ".frozen", /Namespace \S+ is frozen until .* by admin: “it's <b>late”/);
    await press(page, "Unfreeze", /^reroll unfreeze namespace\//, /Unfrozen/);

    await space.annotateNamespace({ "reroll.dev/frozen": "true" });
    await space.patch("a", { metadata: { labels: { "reroll.dev/frozen": "true" } } });
    await shows(page, ".frozen", /^Namespace \S+ is frozen\. A label.*deployment\/a is frozen[^“]*$/);
    await space.annotateNamespace({ "reroll.dev/frozen": null });
    await space.patch("a", { metadata: { labels: { "reroll.dev/frozen": null } } });
    await space.annotate("secret/db", { "reroll.dev/frozen": "true" });
    await space.set("secret/db", { password: "two" });
    await shows(page, ".frozen", /^secret\/db is frozen in \S+ A label[^/]*$/);
    await space.annotate("secret/db", { "reroll.dev/frozen": "false" });
    await shows(page, "table", /secret\/db.*Awaiting approval$/);

    await page.click("table a");
    await button(page, "Approve").click();
    const { id: seen } = (await space.queue()).change;
    await space.set("secret/db", { password: "three" });
    await shows(page, ".facts", new RegExp(`Change (?!${seen})`));
    await page.click("dialog [type=submit]");
    await shows(page, "dialog [role=status]", new RegExp(`is not "${seen}".*Nothing is done`));
    await button(page, "Close").click();
    const { values } = (await space.queue()).change;
    for (const name of ["a", "b"])
      await waitFor(`${name} to wait for the new value`, async () => {
        const { change } = await space.stored(name);
        return change.gate?.reason === "AwaitingApproval" && change.values["secret/db"][0] === values[0];
      });
    expect((await space.record("a")).spec.approval).toBeUndefined();

    await shows(page, "main", /approve the change for 2 workloads/);
    await press(
      page,
      "Approve",
      /^reroll approve secret\/db -n \S+ --change \w+ /,
      /a is approved.*b is approved/,
    );
    await shows(page, ".timeline", /Wave 1.*rolling for.*Wave 2.*awaiting wave/);
    await press(
      page,
      "Promote",
      /^reroll promote secret\/db -n \S+ --change \w+ /,
      /skips its remaining waves/,
    );
    await allHave(space, ["a", "b"], "three");
    await page.close();
  });

  test("undo takes a pinned workload back, and even for an administrator no source is read", async ({
    expect,
    onTestFinished,
  }) => {
    const space = await cluster.space({ ...WEBHOOK, "reroll.dev/pin": "all" });
    await space.deploy(db(), workload("app"));
    await waitFor("the revision to have run well", async () => (await space.stored("app")).passed?.length);
    await space.set("secret/db", { password: "two" });
    await space.change({ state: "done" });
    const proxy = await apiProxy(cluster, onTestFinished);
    const ui = await startUi(["-n", space.name], proxy.env);
    const { page } = await openPage(
      `${ui.address}#/workload?cluster=local&namespace=${space.name}&name=deployment/app`,
    );
    await shows(
      page,
      "main",
      /present value of secret\/db \(pinned\).*2 \(current\) \S+ Yes db-pin-\w+ 1 \S+ Yes/,
    );

    await page.click("table a >> nth=0");
    await shows(page, "h1", /^secret\/db$/);
    await press(
      page,
      "Undo",
      /^reroll undo secret\/db -n /,
      /deployment\/app is asked to go back.*The change is halted/,
    );
    await allHave(space, ["app"], "one");
    await press(page, "Freeze", /^reroll freeze secret\/db -n /, /Frozen: secret\/db/);
    await page.goBack();
    await shows(page, "main", /secret\/db reverted.*older value of secret\/db \(pinned\)/);
    expect([proxy.requests.some(({ method }) => method === "PATCH"), ofSources(proxy)]).toEqual([true, []]);
    await page.close();
  });
});

test("a freeze of the cluster also shows where only one namespace does", async ({ expect }) => {
  const [space, home] = [await cluster.space(), await cluster.space()];
  const env = { KUBECONFIG: cluster.kubeconfig(), REROLL_KEY_NAMESPACE: home.name };
  const ui = await startUi(["-n", space.name], env);
  const freezes = async () => (await ui.get("changes")).frame.freezes.rows;
  const frozen = await ui.act({
    verb: "freeze",
    cluster: "local",
    namespace: home.name,
    target: "",
    reason: "incident",
  });
  expect(frozen).toMatchObject({ ok: true, lines: expect.arrayContaining(["Frozen: the cluster"]) });
  const banner = await waitFor("the banner", async () => (await freezes())[0]);
  expect(banner).toMatchObject({ target: "", reason: "incident", by: "admin" });
  expect(await ui.act(banner.end)).toMatchObject({ ok: true });
  await waitFor("the banner to go", async () => (await freezes()).length === 0);
});
