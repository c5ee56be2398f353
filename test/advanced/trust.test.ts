import { writeFileSync } from "node:fs";
import { AwsV4Signer } from "aws4fetch";
import { describe, test } from "vitest";
import { waitFor } from "../local/processes.ts";
import { useCluster } from "../support/cluster.ts";
import { audited, auditRecord, eventList, gkeEntryOf, json, pubSub } from "../support/feeds.ts";
import { secret, secretKey, workload } from "../support/manifests.ts";
import { cli } from "../support/reroll.ts";
import { recordingSink, serve } from "../support/servers.ts";
import { nextSecond } from "../support/space.ts";
import { db, optedIn } from "../support/stages.ts";

const cluster = useCluster();

describe.concurrent("the author of a value", () => {
  const LABEL = { metadata: { labels: { seen: "yes" } } };
  const ALICE = ["alice", "kubectl-edit", { data: { password: btoa("two") } }];

  async function frozen(...others) {
    const space = await cluster.space();
    const journal = cluster.file("");
    await space.start("serve", ["--journal", journal]);
    await space.run(
      db(),
      workload("app", { annotations: optedIn({ frozen: "true" }), envFrom: [{ secretRef: { name: "db" } }] }),
      ...others.map((name) => workload(name)),
    );
    await nextSecond();
    for (const name of ["app", ...others]) await space.checked(name);
    const write = async ([username, manager, patch]) => {
      const requestReceivedTimestamp = new Date().toISOString();
      await space.patch("secret/db", patch, { manager });
      return auditRecord(
        { namespace: space.name },
        { user: { username }, requestReceivedTimestamp, requestURI: `/?fieldManager=${manager}` },
      );
    };
    const tell = (...records) => fetch(`${space.reroll.url}/audit`, json(eventList(...records)));
    const named = async () => {
      await space.waits("app", "Frozen");
      await space.annotate("app", { "reroll.dev/frozen": null });
      await audited(space, { apiGroup: "apps", resource: "deployments", name: "app" });
      const { message } = await space.event("app", "Rolled");
      const [{ actor }] = (await space.json(["history", "deploy/app"])).rolls[0].changes;
      if (/bot|bob/.test(message)) return message;
      return actor;
    };
    return { space, journal, write, tell, named };
  }

  test.for([
    ["one after the other", ([alice, bot]) => [[alice], [bot]], "alice"],
    ["in the wrong order", ([alice, bot]) => [[bot], [alice]], "alice"],
    ["in one batch", (records) => [records], "alice"],
    ["without the author's", ([, bot]) => [[bot]], undefined],
  ])(
    "is not whoever has labelled the source, if the records come %s",
    async ([, batches, author], { expect }) => {
      const { write, tell, named } = await frozen();
      for (const batch of batches([await write(ALICE), await write(["bot", "kubectl-label", LABEL])]))
        await tell(...batch);
      expect(await named()).toBe(author);
    },
  );

  test.for([
    ["both", ([alice, bob]) => [[bob], [alice]], "alice"],
    ["only the other user's", ([, bob]) => [[bob]], undefined],
  ])(
    "is not another user of the same tool, if the records that come are %s",
    async ([, batches, author], { expect }) => {
      const { write, tell, named } = await frozen();
      const alice = await write(ALICE);
      await nextSecond();
      for (const batch of batches([alice, await write(["bob", "kubectl-edit", LABEL])])) await tell(...batch);
      expect(await named()).toBe(author);
    },
  );

  test.for([
    ["before", (write) => write(["bob", "kubectl-edit", LABEL]).then((bob) => write(ALICE).then(() => bob))],
    ["after", (write) => write(ALICE).then(() => write(["bob", "kubectl-edit", LABEL]))],
  ])(
    "is not another user of the same tool who has labelled the source just %s",
    async ([, edits], { expect }) => {
      const { write, tell, named } = await frozen();
      await nextSecond();
      await tell(await edits(write));
      expect(await named()).toBeUndefined();
    },
  );

  test.for([
    ["has replaced it", "password", /bob/],
    ["has changed another key", "other", /^nobody$/],
  ])("is right after somebody else %s", async ([, key, author], { expect }) => {
    const { space, write, tell, named } = await frozen();
    await tell(await write(ALICE));
    await space.waits("app", "Frozen");
    await space.reroll.idle();
    await tell(await write(["bob", "kubectl-edit", { data: { [key]: btoa("three") } }]));
    expect((await named()) ?? "nobody").toMatch(author);
  });

  const remake = (space, manager, more) =>
    space.cluster.request(
      "POST",
      `/api/v1/namespaces/${space.name}/secrets?fieldManager=${manager}`,
      secret("db", { password: "two", other: "x", ...more }),
    );
  const look = async (space) => {
    await space.reroll.send("source.changed", space.ref("secret/db"));
    await space.reroll.idle();
  };
  const copyBy = (manager, more) => async (space, seen) => {
    await space.delete("secret/db");
    await seen();
    await remake(space, manager, more);
  };
  const applyBy = (manager) => (space) =>
    space.apply(
      [secret("db", { password: "two" }, LABEL.metadata)],
      "--server-side",
      `--field-manager=${manager}`,
    );

  describe.for([true, false])("where reroll sees each step: %s,", (seesAll) => {
    test.for([
      ["made it again with the same values", copyBy("bot"), "kubectl-edit"],
      ["made it again with one more change", copyBy("bot", { other: "y" }), undefined],
      ["made it again with another password", copyBy("bot", { password: "three" }), "bot"],
      ["applied the same value", applyBy("bot"), "kubectl-edit"],
      [
        "removed another key",
        (space) => space.patch("secret/db", { data: { other: null } }, { manager: "bot" }),
        undefined,
      ],
      [
        "changed another key",
        (space) => space.patch("secret/db", { data: { other: btoa("y") } }, { manager: "bot" }),
        undefined,
      ],
    ])("is right, by field manager, after a bot has %s", async ([, then, manager], { expect }) => {
      const { space, write, named } = await frozen();
      const seen = async () => seesAll && look(space);
      await write(ALICE);
      await seen();
      await nextSecond();
      await then(space, seen);
      await look(space);
      await named();
      const [change] = (await space.json(["history", "deploy/app"])).rolls[0].changes;
      expect(change.manager).toBe(manager);
    });
  });

  test("is nobody in the source's history, if two tools have written and one consumer reads only one's key", async ({
    expect,
  }) => {
    const { space, write } = await frozen();
    await space.run(workload("one", { annotations: optedIn({ frozen: "true" }) }));
    await nextSecond();
    await space.checked("one");
    await write(ALICE);
    await write(["bob", "bobs-tool", { data: { other: btoa("y") } }]);
    await look(space);
    expect((await space.change({ keys: "other, password" })).manager).toBeUndefined();
  });

  test("is not whoever wrote it before it was put back, while the workload waits for another source", async ({
    expect,
  }) => {
    const space = await cluster.space();
    await space.start("run");
    const env = [secretKey("db", "password"), secretKey("own", "token")];
    await space.deploy(db(), secret("own", { token: "one" }), workload("app", { env }));
    await space.annotate("app", { "reroll.dev/frozen": "true" });
    await space.set("secret/own", { token: "two" });
    for (const [manager, password] of Object.entries({ alice: "two", bot: "one", bob: "two" })) {
      const { metadata } = await space.patch(
        "secret/db",
        { data: { password: btoa(password) } },
        { manager },
      );
      const seen = async () => (await space.record("app")).status.sourceVersions["secret/db"];
      await waitFor("reroll to see that", async () => (await seen()) === metadata.resourceVersion);
    }
    await space.annotate("app", { "reroll.dev/frozen": null });
    await space.event("app", "Rolled");
    const [{ changes }] = (await space.json(["history", "deploy/app"])).rolls;
    expect(changes.find(({ source }) => source === "secret/db").manager).toBe("bob");
  });

  test("is named although an earlier apply of stringData still owns the key", async ({ expect }) => {
    const space = await cluster.space();
    await space.start("run");
    const { data: _, ...manifest } = db();
    const apply = (password) =>
      space.apply([{ ...manifest, stringData: { password } }], "--server-side", "--field-manager=helm");
    await apply("one");
    await space.deploy(workload("app"));
    const edit = () => space.patch("secret/db", ALICE[2], { manager: "kubectl-edit" });
    for (const [i, change] of [edit, () => apply("three")].entries()) {
      await nextSecond();
      await change();
      await waitFor("the roll", async () => (await space.record("app")).status.rolls.length > i);
    }
    const { rolls } = await space.json(["history", "deploy/app"]);
    expect(rolls.map(({ changes }) => changes[0].manager)).toEqual(["helm", "kubectl-edit"]);
  });

  test("stays when the source is made again, and its maker's record comes", async ({ expect }) => {
    const { space, write, tell, named } = await frozen();
    await tell(await write(ALICE));
    await space.waits("app", "Frozen");
    await copyBy("bot")(space, () => look(space));
    const made = { verb: "create", user: { username: "bot" }, requestURI: "/?fieldManager=bot" };
    await tell(auditRecord({ namespace: space.name }, made));
    await space.reroll.idle();
    expect(await named()).toBe("alice");
  });

  test("is taken back when a second user's record turns out to fit as well", async ({ expect }) => {
    const { space, write, tell, named } = await frozen();
    const alice = await write(ALICE);
    await tell({ ...alice, auditID: crypto.randomUUID(), user: { username: "carol" } });
    expect(await named()).toBe("carol");
    await tell(alice);
    const changes = async () => (await space.json(["history", "deploy/app"])).rolls[0].changes;
    await expect
      .poll(changes, { timeout: 20_000 })
      .toEqual([expect.not.objectContaining({ actor: "carol" })]);
    expect((await space.event("app", "AuthorUnknown")).message).toContain("secret/db may not have made it");
    await tell({ ...alice, auditID: crypto.randomUUID(), user: { username: "carol" } });
    await space.reroll.idle();
    expect(await changes()).toEqual([expect.not.objectContaining({ actor: "carol" })]);
  });

  test("comes into the history if the record is late, and its audit ID leads to the roll", async ({
    expect,
  }) => {
    const { space, journal, write, tell, named } = await frozen();
    const alice = await write(ALICE);
    await space.reroll.send("source.changed", space.ref("secret/db"));
    expect(await named()).toBeUndefined();
    await tell(alice);
    const changes = async () => (await space.json(["history", "deploy/app"])).rolls[0].changes;
    await expect.poll(changes, { timeout: 20_000 }).toMatchObject([{ actor: "alice" }]);
    await expect.poll(() => space.json(["history", "secret/db"])).toMatchObject([{ actor: "alice" }]);
    await space.reroll.stop();
    const traceparent = `00-${alice.auditID.replaceAll("-", "")}-0123456789abcdef-01`;
    const { stderr } = await cli(["replay", journal, "--change", traceparent]);
    const [, trace] = /use --change (\w+)/.exec(stderr);
    expect((await cli(["replay", journal, "--change", trace])).stdout).toMatch(/ roll /);
  });

  test("is taken back in the source's history too", async ({ expect }) => {
    const { space, write, tell } = await frozen("other");
    const alice = await write(ALICE);
    const actors = async () => (await space.json(["history", "secret/db"])).map(({ actor }) => actor);
    await tell({ ...alice, auditID: crypto.randomUUID(), user: { username: "carol" } });
    await space.rolled("other");
    await expect.poll(actors, { timeout: 20_000 }).toEqual(["carol"]);
    await tell(alice);
    await expect.poll(actors, { timeout: 20_000 }).toEqual([undefined]);
  });

  test("and the keys of a change are true of all that it brings, where consumers read different keys", async ({
    expect,
  }) => {
    const { space, write, tell } = await frozen();
    await space.delete("app");
    const reading = (key) => ({ annotations: optedIn({ approval: "manual" }), env: [secretKey("db", key)] });
    await space.run(workload("api", reading("password")), workload("web", reading("other")));
    await nextSecond();
    for (const name of ["api", "web"]) await space.checked(name);
    const other = (user, value) => write([user, `${user}-tool`, { data: { other: btoa(value) } }]);
    const alice = await write(ALICE);
    await tell(alice);
    const first = await space.change({ keys: "password", actor: "alice" });
    await space.waits("api", "AwaitingApproval");
    await nextSecond();
    await nextSecond();
    await tell(await other("bob", "y"));
    await space.change({ keys: "other, password", actor: undefined, manager: undefined });
    await tell(await other("carol", "x"));
    const trace = alice.auditID.replaceAll("-", "");
    await space.change({ keys: "password", actor: "alice", manager: "kubectl-edit", trace });
    expect((await space.queue()).change.id).toBe(first.id);
  });

  test("on GKE is not a user whose request changed nothing a second later", async ({ expect }) => {
    const { space, write, named } = await frozen();
    const alice = await write(ALICE);
    const later = new Date(Date.parse(alice.stageTimestamp) + 1300).toISOString();
    const bob = { ...alice, stageTimestamp: later, user: { username: "bob" } };
    await fetch(`${space.reroll.url}/audit`, json(pubSub(gkeEntryOf(bob))));
    expect(await named()).toBeUndefined();
  });

  test("gives the change no trace of a record about something else, and its audit ID finds the roll", async ({
    expect,
  }) => {
    const { space, journal, write, tell, named } = await frozen();
    const [alice, bot] = [await write(ALICE), await write(["bot", "kubectl-label", LABEL])];
    await tell(bot);
    await space.waits("app", "Frozen");
    await tell(alice);
    expect(await named()).toBe("alice");
    expect(JSON.stringify(await space.json(["history", "deploy/app"]))).not.toContain(
      bot.auditID.replaceAll("-", ""),
    );
    await space.reroll.stop();
    expect((await cli(["replay", journal, "--change", alice.auditID])).stdout).toMatch(
      /roll .*\[password by alice\](?!.*alice)/,
    );
  });

  test("stays, and the audit ID narrows a replay to that change", async ({ expect }) => {
    const { space, journal, write, tell, named } = await frozen();
    const record = await write(ALICE);
    await tell(record);
    await tell(await write(["bot", "kubectl-label", LABEL]));
    expect(await named()).toBe("alice");
    await space.unmarked("app", "rolling");
    const trace = record.auditID.replaceAll("-", "");
    expect((await space.cli(["history", "deploy/app", "-o", "wide"])).stdout).toContain(trace);
    await space.reroll.stop();
    const { stdout } = await cli(["replay", journal, "--change", record.auditID]);
    expect([
      /frozen.*roll .*by alice.*no older pod/s.test(stdout),
      /first sight|by bot/.test(stdout),
    ]).toEqual([true, false]);
    expect(await cli(["replay", journal, "--change", "abcdef12"])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("Nothing here has the trace abcdef12"),
    });
  });
});

describe.concurrent("a token", () => {
  test("is rotated with an overlap, and no restart", async ({ expect }) => {
    const [space, file] = [await cluster.space(), cluster.file("old\n")];
    const reroll = await space.start("serve", ["--auth-token-file", file]);
    const takes = async (token) => (await reroll.post("sweep", {}, { authorization: `Bearer ${token}` })).ok;
    expect([await takes("old"), await takes("new")]).toEqual([true, false]);
    writeFileSync(file, "new\r\nold\r\n");
    await waitFor("the new token", () => takes("new"));
    expect(await takes("old")).toBe(true);
    writeFileSync(file, "new");
    await waitFor("the old one's end", async () => !(await takes("old")));
    writeFileSync(file, "# since Monday\nnewer\n");
    await waitFor("the newer token", () => takes("newer"));
    expect([await takes("#"), await takes("Monday")]).toEqual([false, false]);
    writeFileSync(file, "");
    await waitFor("an empty file to let nobody in", async () => !(await takes("newer")));
  });

  test("and so is the one in the chart's Secret", async ({ expect }) => {
    const space = await cluster.space();
    await space.create(secret("auth", { token: "old" }));
    const reroll = await space.start("run", [], { REROLL_AUTH_SECRET: "auth" });
    const takes = async (token) => (await reroll.post("sweep", {}, { authorization: `Bearer ${token}` })).ok;
    expect([await takes("old"), await takes("new")]).toEqual([true, false]);
    await space.set("secret/auth", { token: "new old" });
    await waitFor("the new token", () => takes("new"), 90_000);
    expect(await takes("old")).toBe(true);
  });
});

describe.concurrent("the bridge logs in to", () => {
  async function firstEvent(onTestFinished, args, env) {
    const [space, sink] = [await cluster.space(), await recordingSink(onTestFinished)];
    await space.start("bridge", ["--sink", sink.url, ...args], { REROLL_AUTH_TOKEN: "t", ...env });
    return { sink, ...(await waitFor("an event", () => sink.events[0])) };
  }

  test("a function URL under AWS's IAM, with Pod Identity's credentials", async ({
    expect,
    onTestFinished,
  }) => {
    const credentials = { accessKeyId: "AKIDEXAMPLE", secretAccessKey: "example", sessionToken: "session" };
    const agent = await serve(({ headers }, response) => {
      const { accessKeyId: AccessKeyId, secretAccessKey: SecretAccessKey, sessionToken: Token } = credentials;
      const body = JSON.stringify({
        AccessKeyId,
        SecretAccessKey,
        Token,
        Expiration: "2100-01-01T00:00:00Z",
      });
      response.writeHead(headers.authorization === "projected" ? 200 : 401).end(body);
    }, onTestFinished);
    const { sink, headers, data } = await firstEvent(onTestFinished, ["--sink-auth", "aws"], {
      AWS_CONTAINER_CREDENTIALS_FULL_URI: agent.url,
      AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE: cluster.file("projected"),
      AWS_EC2_METADATA_DISABLED: "true",
      AWS_REGION: "eu-west-1",
    });
    const names = /SignedHeaders=([^,]+)/.exec(headers.authorization)[1].split(";");
    const again = new AwsV4Signer({
      ...credentials,
      ...{
        method: "POST",
        url: sink.url,
        body: JSON.stringify(data),
        service: "lambda",
        region: "eu-west-1",
      },
      headers: Object.fromEntries(
        names.filter((name) => name !== "host").map((name) => [name, headers[name]]),
      ),
      datetime: headers["x-amz-date"],
    });
    expect([headers.authorization, names]).toEqual([
      await again.authHeader(),
      expect.arrayContaining(["ce-signature"]),
    ]);
  });

  test("a service under Google's IAM, with a token for that service", async ({ expect, onTestFinished }) => {
    const metadata = await serve(
      ({ url }, response) => response.end(`for-${new URL(url, "http://x").searchParams.get("audience")}`),
      onTestFinished,
    );
    const { sink, headers } = await firstEvent(onTestFinished, ["--sink-auth", "google"], {
      GCE_METADATA_HOST: new URL(metadata.url).host,
    });
    expect(headers.authorization).toBe(`Bearer for-${sink.url}`);
  });

  test("a Broker that asks for OIDC, with the token that its file has now", async ({
    expect,
    onTestFinished,
  }) => {
    const file = cluster.file("first");
    const { sink, headers } = await firstEvent(onTestFinished, [
      "--sink-token-file",
      file,
      "--sweep-interval",
      "1s",
    ]);
    expect(headers).toMatchObject({
      authorization: "Bearer first",
      "ce-signature": expect.stringMatching(/^\d+\./),
    });
    writeFileSync(file, "second");
    await waitFor("the next token", () => sink.events.at(-1).headers.authorization === "Bearer second");
  });
});
