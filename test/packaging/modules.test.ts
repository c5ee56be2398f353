import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { json } from "node:stream/consumers";
import { afterAll, afterEach, beforeAll, describe, test } from "vitest";
import { parse, parseAllDocuments } from "yaml";
import { LAMBDA, SERVE } from "../../infra/settings-table.ts";
import { variableName } from "../../infra/variables.ts";
import { MINUTE } from "../../shared/time.ts";
import { findBinaries, findIn } from "../local/binaries.ts";
import { waitFor } from "../local/processes.ts";
import { useCluster } from "../support/cluster.ts";
import { auditRecord, awsLogs, binary, gkeEntry } from "../support/feeds.ts";
import { lambdaInstance } from "../support/lambda-instance.ts";
import { matchesPattern, matchesQuery } from "../support/log-filters.ts";
import { ACCOUNT, mockAws } from "../support/mock-aws.ts";
import { Reroll } from "../support/reroll.ts";
import { serve } from "../support/servers.ts";
import { installTofu } from "../support/tofu.ts";
import { isEksToken, tokenReview } from "../support/token-review.ts";
import { runTool } from "../support/tool.ts";

const cluster = useCluster(
  await tokenReview((token) => token === "ya29.mock" || isEksToken(token, "prod"), afterAll),
);

const SLOW = 15 * MINUTE;
const WORKER = { group: "example.com", version: "v1", kind: "Worker", plural: "workers" };
const GKE = { project: "shop", location: "europe-west1-b", name: "prod" };
const [AUDITED] = parse(readFileSync("infra/audit-policy.yaml", "utf8")).rules;

const namesIn = (table) => Object.entries(table).map(([key, row]) => variableName(key, row));

/** Renders the chart with a module's values. Gives the users that it grants rights to, and the bridge's pods. */
async function rendered(values) {
  const { helm } = await findBinaries(["helm"]);
  const args = ["template", "reroll", "infra/chart", "--namespace=reroll-system", "--values=-"];
  const text = await runTool(helm, args, { HOME: cluster.plane.folder }, values);
  const objects = parseAllDocuments(text).map((each) => each.toJS() ?? {});
  const users = objects.flatMap(({ subjects = [] }) => subjects).filter(({ kind }) => kind === "User");
  const pods = objects.filter(({ kind }) => kind === "Deployment");
  return {
    users: [...new Set(users.map(({ name }) => name))],
    pods: pods.map((each) => JSON.stringify(each)),
  };
}

let tofu = null;
const cleanUps = [];
afterAll(() => Promise.all(cleanUps.map((cleanUp) => cleanUp())));

/** Applies the AWS module to the mock, with every option on. Most of that is the provider waiting for SQS. */
async function applyAws() {
  const aws = await mockAws(cluster.plane, (cleanUp) => cleanUps.push(cleanUp));
  const root = tofu.checkout();
  const outputs = ["chart_values", "resend_command", "secret_arn"];
  const configuration = `
    provider "aws" { skip_metadata_api_check = true }
    data "aws_subnets" "all" {}
    data "aws_security_groups" "all" {}
    module "reroll" {
      source   = "./infra/aws"
      clusters = ["prod"]
      kinds    = ${JSON.stringify([WORKER])}
      settings = { REROLL_SOAK = "1s" }
      bridge   = { role_arn = "arn:aws:iam::${ACCOUNT}:role/bridge" }
      vpc      = { subnet_ids = data.aws_subnets.all.ids, security_group_ids = data.aws_security_groups.all.ids }
    }
    output "all" { value = { ${outputs.map((name) => `${name} = module.reroll.${name}`).join(", ")} } }
  `;
  writeFileSync(join(root, "main.tf"), configuration);
  const run = tofu.at(root, aws.env);
  await run.init();
  // The provider speaks CBOR to CloudWatch, and moto does not.
  await run(["apply", "-auto-approve", "-exclude=module.reroll.aws_cloudwatch_metric_alarm.dead_letters"]);
  const state = JSON.parse(readFileSync(join(root, "terraform.tfstate"), "utf8"));
  const made = (type, name) =>
    state.resources
      .filter((each) => each.mode === "managed" && each.type === type && (!name || each.name === name))
      .flatMap(({ instances }) => instances.map(({ attributes }) => attributes));
  return { aws, root, run, made, outputs: state.outputs.all.value };
}

const hasMicromamba = findIn(process.env.PATH.split(delimiter), "micromamba");

describe.runIf(hasMicromamba)("modules", { timeout: SLOW }, () => {
  let applying = null;
  beforeAll(async () => {
    tofu = await installTofu(cluster.plane.folder);
    // The tests that need no AWS run meanwhile.
    applying = applyAws();
    applying.catch(() => {});
  }, SLOW);

  test.for(["aws", "google"])(
    "infra/%s and its example are formatted, valid and short",
    async (cloud, { expect }) => {
      const module = join(tofu.checkout(), "infra", cloud);
      expect(await tofu.at(module)(["fmt", "-check", "-recursive"])).toBe("");
      // An example's validation covers the module that it calls.
      const example = tofu.at(join(module, "example"));
      await example.init();
      expect((await example(["validate"])).trim()).toBe("Success! The configuration is valid.");
      expect(readFileSync(join(module, "example/main.tf"), "utf8").trimEnd().split("\n").length).toBeLessThan(
        20,
      );
    },
  );

  /** Evaluates a module's filter, which needs no provider. */
  async function evaluate(cloud, expression, variables) {
    const module = join(tofu.checkout(), "infra", cloud);
    for (const name of readdirSync(module))
      if (!["variables.tf", "filter.tf"].includes(name)) rmSync(join(module, name), { recursive: true });
    writeFileSync(join(module, "terraform.tfvars.json"), JSON.stringify(variables));
    const printed = await tofu.at(module)(["console"], `base64encode(jsonencode(${expression}))`);
    return JSON.parse(atob(JSON.parse(printed)));
  }

  test.for([
    ["aws", { clusters: ["prod"] }],
    ["google", { project: GKE.project, clusters: [GKE], image: "reroll" }],
  ])("infra/%s refuses a credential among its settings", async ([cloud, variables], { expect }) => {
    const module = join(tofu.checkout(), "infra", cloud);
    for (const name of readdirSync(module))
      if (name !== "variables.tf") rmSync(join(module, name), { recursive: true });
    const plan = (name) => {
      const settings = { [name]: "1s" };
      writeFileSync(join(module, "terraform.tfvars.json"), JSON.stringify({ ...variables, settings }));
      return tofu.at(module)(["plan", "-input=false"]);
    };
    expect(await plan("REROLL_SOAK")).toContain("No changes");
    for (const name of ["REROLL_AUTH_TOKEN", "REROLL_FLEET_KEY", "OTEL_EXPORTER_OTLP_HEADERS"])
      await expect(plan(name)).rejects.toThrow("Invalid value for variable");
  });

  /** Each cloud's filter, as a test of one write. */
  const FILTERS = {
    async aws(variables) {
      const patterns = await evaluate("aws", "local.patterns", { clusters: ["prod"], ...variables });
      return ({ group, verb, own, failed, ...object }) => {
        const record = auditRecord(
          { ...object, ...(group && { apiGroup: group }) },
          {
            verb,
            user: { username: own ? "lambda:reroll" : "ci-bot" },
            responseStatus: { code: failed ? 409 : 201 },
          },
        );
        return patterns.some((pattern) => matchesPattern(pattern, record));
      };
    },
    async google(variables) {
      const query = await evaluate("google", "local.filter", {
        project: GKE.project,
        clusters: [GKE],
        image: "reroll",
        ...variables,
      });
      return ({ group, resource, subresource, verb, own, failed, namespace = "shop" }) => {
        const prefix = group.includes(".")
          ? group.split(".").reverse().join(".")
          : `io.k8s.${group || "core"}`;
        const payload = {
          methodName: [prefix, "v1alpha1", resource, subresource, verb].filter(Boolean).join("."),
          resourceName: `${group || "core"}/v1alpha1/namespaces/${namespace}/${resource}/db`,
          authenticationInfo: { principalEmail: own ? "reroll@shop.iam.gserviceaccount.com" : "ci-bot" },
          status: failed ? { code: 7 } : {},
        };
        const entry = gkeEntry(payload, {
          logName: "projects/shop/logs/cloudaudit.googleapis.com%2Factivity",
          resource: { type: "k8s_cluster", labels: { cluster_name: GKE.name, location: GKE.location } },
        });
        return matchesQuery(query, entry);
      };
    },
  };

  describe.for(Object.keys(FILTERS))("the %s log filter", (cloud) => {
    const audited = AUDITED.resources.flatMap(({ group, resources }) =>
      resources.map((resource) => ({ group, resource })),
    );
    const worker = { group: WORKER.group, resource: WORKER.plural };
    const others = [
      worker,
      { group: "", resource: "pods" },
      { group: "coordination.k8s.io", resource: "leases" },
    ];
    const all = [...audited, ...others];
    const idOf = ({ group, resource, verb }) => `${verb} ${resource}.${group}`;
    const writesTo = (kinds) =>
      kinds.flatMap((kind) => AUDITED.verbs.map((verb) => idOf({ ...kind, verb }))).sort();

    /** Tries every plural in every group, so core Services and OpenKruise's StatefulSets among them. */
    const passed = (passes) =>
      [...new Set(all.map(({ group }) => group))]
        .flatMap((group) => all.map(({ resource }) => ({ group, resource })))
        .flatMap((kind) => [...AUDITED.verbs, "get", "list", "watch"].map((verb) => ({ ...kind, verb })))
        .filter(passes)
        .map(idOf)
        .sort();
    const write = { group: "apps", resource: "deployments", verb: "patch" };

    test("passes the writes that the audit policy names, and nothing else", async ({ expect }) => {
      const passes = await FILTERS[cloud]({});
      expect(passed(passes)).toEqual(writesTo(audited));
      const variants = [
        {},
        { own: true },
        { failed: true },
        { subresource: "status" },
        { subresource: "scale" },
      ];
      expect(variants.map((variant) => passes({ ...write, ...variant }))).toEqual([
        true,
        false,
        false,
        false,
        false,
      ]);
    });

    test("follows further kinds, ignored namespaces and Bundles", async ({ expect }) => {
      const settings = { REROLL_NAMESPACES_TO_IGNORE: "kube-system, ci", REROLL_BUNDLES: "true" };
      const passes = await FILTERS[cloud]({ kinds: [WORKER], settings });
      expect(passed(passes)).toEqual(writesTo([...audited, worker]));
      const variants = [
        { namespace: "kube-system" },
        { namespace: "ci" },
        { namespace: "ci-2" },
        { own: true },
      ];
      expect(variants.map((variant) => passes({ ...write, ...variant }))).toEqual([false, false, true, true]);
    });
  });

  test("by default, CloudWatch needs one filter", async ({ expect }) => {
    const patterns = await evaluate("aws", "local.patterns", { clusters: ["prod"] });
    expect(patterns.map(({ length }) => length <= 1024)).toEqual([true]);
  });

  describe("the Google module, with a mock provider", () => {
    const URL = "https://reroll-42.europe-west1.run.app";
    const account = (name) => {
      const email = `${name}@shop.iam.gserviceaccount.com`;
      return { email, member: `serviceAccount:${email}`, name: `projects/shop/serviceAccounts/${email}` };
    };
    let made = null;
    let outputs = null;
    beforeAll(async () => {
      const module = join(tofu.checkout(), "infra/google");
      const override = (kind, target, values) =>
        `override_${kind} {\n target = ${target}\n values = ${JSON.stringify(values)}\n}`;
      const dns = {
        endpoint: "gke.example",
        allow_external_traffic: true,
        enable_k8s_tokens_via_dns: false,
        enable_k8s_certs_via_dns: false,
      };
      const lines = [
        'mock_provider "google" {}',
        override("data", "data.google_project.this", { number: "42" }),
        override("data", "data.google_container_cluster.this", {
          control_plane_endpoints_config: [{ dns_endpoint_config: [dns], ip_endpoints_config: [] }],
        }),
        override("resource", "google_service_account.service", account("reroll")),
        override("resource", "google_service_account.invoker", account("reroll-invoker")),
        override("resource", "google_project_iam_custom_role.connect", {
          name: "projects/shop/roles/connect",
        }),
        override("resource", "google_logging_project_sink.audit", {
          writer_identity: "serviceAccount:sink@x",
        }),
        'run "apply" {}',
      ];
      const variables = {
        project: GKE.project,
        clusters: [GKE],
        image: "reroll",
        secrets: { REROLL_NOTIFY_URL: "chat" },
        bridge: { member: "serviceAccount:bridge@x" },
      };
      mkdirSync(join(module, "tests"));
      writeFileSync(join(module, "tests/apply.tftest.hcl"), lines.join("\n"));
      writeFileSync(join(module, "terraform.tfvars.json"), JSON.stringify(variables));
      const run = tofu.at(module);
      await run.init();
      const printed = await run(["test", "-json", "-verbose"]).catch(({ stdout }) => {
        throw new Error(stdout.match(/^.*"diagnostic".*$/gm)?.join("\n"));
      });
      const { test_state: state } = printed
        .trim()
        .split("\n")
        .map((line) => JSON.parse(line))
        .find((line) => line.test_state);
      const values = state.values ?? state;
      made = (type) =>
        values.root_module.resources.filter((each) => type.test(each.type)).map((each) => each.values);
      outputs = Object.fromEntries(Object.entries(values.outputs).map(([name, { value }]) => [name, value]));
    }, SLOW);

    test("grants these rights, and only one of them in the whole project", ({ expect }) => {
      const on = (each) =>
        each.secret_id ??
        each.topic ??
        each.subscription ??
        each.service_account_id ??
        each.name ??
        "project";
      const short = (text) => text.replace(/^.*[:/]|@.*$/g, "");
      expect(
        made(/_iam_member$/)
          .map((each) => [each.member, each.role, on(each)].map(short).join(" "))
          .sort(),
      ).toEqual([
        "bridge run.invoker reroll",
        "reroll cloudtasks.enqueuer reroll",
        "reroll connect project",
        "reroll iam.serviceAccountUser reroll-invoker",
        "reroll secretmanager.secretAccessor chat",
        "reroll-invoker run.invoker reroll",
        "service-42 iam.serviceAccountTokenCreator reroll-invoker",
        "service-42 pubsub.publisher reroll-dead-letters",
        "service-42 pubsub.subscriber reroll-audit",
        "sink pubsub.publisher reroll-audit",
      ]);
    });

    test("gives the chart's values and the command for dead letters", ({ expect }) => {
      expect(parse(outputs.chart_values)).toEqual({
        mode: "bridge",
        kinds: [],
        functions: { subjects: [{ kind: "User", name: account("reroll").email }] },
        bridge: { enabled: true, sink: URL, auth: "google" },
      });
      expect(outputs.resend_command).toContain(
        `reroll-dead-letters --project=shop --push-endpoint=${URL}/audit`,
      );
    });

    test("the chart takes its values", async ({ expect }) => {
      expect(await rendered(outputs.chart_values)).toEqual({
        users: [account("reroll").email],
        pods: [expect.stringContaining(URL)],
      });
    });

    test("its container starts with the variables that it is given, and takes its one schedule's request", async ({
      expect,
      onTestFinished,
    }) => {
      const [container] = made(/^google_cloud_run_v2_service$/)[0].template[0].containers;
      expect(namesIn(SERVE)).toEqual(
        expect.arrayContaining(container.env.filter(({ value }) => value).map(({ name }) => name)),
      );
      const [space, tasks] = [await cluster.space(), []];
      const google = await serve(async (request, response) => {
        if (request.method === "POST") tasks.push({ path: request.url, ...(await json(request)).task });
        response.end(JSON.stringify({ access_token: "ya29.mock" }));
      }, onTestFinished);
      const env = Object.fromEntries(container.env.map(({ name, value }) => [name, value ?? ""]));
      await space.run();
      space.reroll = await new Reroll(container.args, {
        ...env,
        GCE_METADATA_HOST: google.url.replace("http://", ""),
        REROLL_QUEUE: env.REROLL_QUEUE.replace("https://cloudtasks.googleapis.com", google.url),
        REROLL_CLUSTERS: JSON.stringify([
          {
            name: GKE.name,
            gke: true,
            server: cluster.plane.server,
            certificateAuthority: cluster.plane.caFile,
          },
        ]),
        REROLL_NAMESPACES: space.name,
      }).ready();
      const { url } = space.reroll;
      expect((await fetch(url + container.startup_probe[0].http_get[0].path)).status).toBe(200);

      const jobs = made(/scheduler_job/);
      expect(jobs).toMatchObject([{ schedule: "*/15 * * * *", http_target: [{ uri: `${URL}/` }] }]);
      const post = async ({ headers, body }) =>
        expect((await fetch(url, { method: "POST", headers, body: atob(body) })).status).toBe(204);
      await post(jobs[0].http_target[0]);
      expect(tasks[0]).toMatchObject({
        path: "/v2/projects/shop/locations/europe-west1/queues/reroll/tasks",
        httpRequest: { url: `${URL}/`, oidcToken: { serviceAccountEmail: account("reroll-invoker").email } },
      });
      await waitFor("the sweep's further pages", async () => {
        if (tasks.length > 0) await post(tasks.shift().httpRequest);
        return space.record("app");
      });
    });
  });

  describe("the AWS module, applied to moto", () => {
    let aws = null;
    let made = null;
    let outputs = null;
    let root = null;
    let run = null;
    let queue = null;
    let deadLetters = null;
    beforeAll(async () => {
      ({ aws, made, outputs, root, run } = await applying);
      queue = aws.queue(aws.mapping.EventSourceArn);
      deadLetters = aws.queue(made("aws_sqs_queue", "dead_letters")[0].arn);
    }, SLOW);

    afterEach(() => queue?.purge());

    const RULE = {
      version: "0",
      id: "1",
      source: "aws.events",
      "detail-type": "Scheduled Event",
      resources: [],
      detail: {},
    };

    /** The bundle that the module zipped, with the environment that the module gave it. */
    const instance = (space, onTestFinished, more = {}) =>
      lambdaInstance(
        join(root, "dist/lambda/index.mjs"),
        {
          ...aws.env,
          ...made("aws_lambda_function")[0].environment[0].variables,
          REROLL_NAMESPACES: space.name,
          ...more,
        },
        onTestFinished,
      );

    /** Does what the event source mapping does, until `done`. Gives the ID of each failed delivery. */
    async function drain(lambda, done = async () => (await queue.size()) === 0) {
      const failed = [];
      await waitFor(
        "the queue to do its work",
        async () => {
          const messages = await queue.receive();
          if (messages.length === 0) return done();
          const Records = messages.map(({ MessageId, Body }) => ({
            messageId: MessageId,
            body: Body,
            eventSource: "aws:sqs",
          }));
          const ids = (await lambda.invoke({ Records })).batchItemFailures.map((each) => each.itemIdentifier);
          for (const message of messages)
            await queue[ids.includes(message.MessageId) ? "release" : "delete"](message);
          failed.push(...ids);
          return false;
        },
        2 * MINUTE,
      );
      return failed;
    }

    /** A workload that reroll has indexed, and whose Secret has changed since. */
    async function changed(expect, onTestFinished) {
      const space = await cluster.space();
      const lambda = instance(space, onTestFinished);
      await space.run();
      expect(await lambda.invoke(RULE)).toBeUndefined();
      expect(await drain(lambda)).toEqual([]);
      await space.set("secret/db", { password: "second-password" });
      return { space, lambda, logs: awsLogs([auditRecord({ namespace: space.name })]) };
    }

    test("joins the function to its feeds, with few rights and no credential", ({ expect }) => {
      const [{ arn, environment }] = made("aws_lambda_function");
      expect(namesIn(LAMBDA)).toEqual(expect.arrayContaining(Object.keys(environment[0].variables)));
      expect(made("aws_secretsmanager_secret_version")).toEqual([]);
      expect(aws.mapping).toMatchObject({
        FunctionName: arn,
        FunctionResponseTypes: ["ReportBatchItemFailures"],
      });
      expect(aws.created.DeadLetterConfig).toEqual({ TargetArn: aws.mapping.EventSourceArn });
      expect(made("aws_cloudwatch_event_rule")).toMatchObject([{ schedule_expression: "rate(15 minutes)" }]);
      expect(made("aws_cloudwatch_log_subscription_filter")).toMatchObject(
        Array(2).fill({ log_group_name: "/aws/eks/prod/cluster", destination_arn: arn }),
      );
      const [url] = made("aws_lambda_function_url");
      expect(url.authorization_type).toBe("AWS_IAM");
      expect(parse(outputs.chart_values)).toEqual({
        mode: "bridge",
        kinds: [{ ...WORKER, templatePath: "spec.template" }],
        functions: { subjects: [{ kind: "User", name: aws.accessEntry.username }] },
        bridge: { enabled: true, sink: url.function_url, auth: "aws" },
      });
      const { Statement } = JSON.parse(made("aws_iam_role_policy")[0].policy);
      expect(Statement.map(({ Effect, Resource }) => [Effect, Resource])).toEqual([
        ["Allow", expect.stringMatching(/:log-group:\/aws\/lambda\/reroll:\*$/)],
        ["Allow", aws.mapping.EventSourceArn],
        ["Allow", outputs.secret_arn],
        ["Allow", "*"],
        ["Deny", "*"],
      ]);
      expect(Statement[4].Action).toEqual(Statement[3].Action);
    });

    test("the chart takes its values", async ({ expect }) => {
      const [{ function_url }] = made("aws_lambda_function_url");
      expect(await rendered(outputs.chart_values)).toEqual({
        users: [aws.accessEntry.username],
        pods: [expect.stringContaining(function_url)],
      });
    });

    test("an audit record takes a Deployment through the queue to fresh, and into the journal", async ({
      expect,
      onTestFinished,
    }) => {
      const { space, lambda, logs } = await changed(expect, onTestFinished);
      expect(await lambda.invoke(logs)).toBeUndefined();
      expect(await queue.size()).toBeGreaterThan(0);
      const isFresh = async () =>
        (await space.changes("app")) && (await space.stored("app")).state === "fresh";
      expect(await drain(lambda, isFresh)).toEqual([]);
      expect(await space.changes("app")).toBe(1);
      await waitFor("the journal", () => /"dev\.reroll\.decision".*"action":"roll"/.test(lambda.output));
      expect(lambda.output).not.toContain("second-password");
    });

    test("a malformed message fails alone, and ends as a dead letter", async ({ expect, onTestFinished }) => {
      const { space, lambda, logs } = await changed(expect, onTestFinished);
      const bodies = ["not JSON", '{"event":{"type":"unknown"}}'];
      const ids = [
        await queue.send(bodies[0]),
        await queue.send(JSON.stringify(logs)),
        await queue.send(bodies[1]),
      ];
      const done = async () => (await space.changes("app")) && (await deadLetters.size()) === 2;
      expect((await drain(lambda, done)).sort()).toEqual(Array(5).fill([ids[0], ids[2]]).flat().sort());
      expect(await space.changes("app")).toBe(1);
      const dead = await deadLetters.receive();
      for (const message of dead) await deadLetters.delete(message);
      expect(dead.map(({ Body }) => Body).sort()).toEqual(bodies);
    });

    test("a failed invocation becomes a dead letter, and resend_command has it roll", async ({
      expect,
      onTestFinished,
    }) => {
      const { space, lambda, logs } = await changed(expect, onTestFinished);
      const refused = instance(space, onTestFinished, {
        REROLL_CLUSTERS: JSON.stringify([
          {
            name: "prod",
            eksCluster: "other",
            server: cluster.plane.server,
            certificateAuthority: cluster.plane.caFile,
          },
        ]),
      });
      expect((await refused.invoke(logs)).thrown).toMatch(/could not be handled/);
      // Lambda does this after its own retries.
      await queue.send(JSON.stringify(logs));
      await drain(refused);
      expect([await deadLetters.size(), await space.changes("app")]).toEqual([1, 0]);

      await aws.shell(outputs.resend_command);
      expect(await drain(lambda, () => space.changes("app"))).toEqual([]);
      expect([await deadLetters.size(), await space.changes("app")]).toEqual([0, 1]);
    });

    test.for([
      ["a schedule's own event", { ...RULE, source: "aws.scheduler", detail: "{}" }],
      ["a rule's event of another type", { ...RULE, source: "deploys", "detail-type": "Finished" }],
      ["an empty input", {}],
      ["a sweep that has failed before", { Records: [{ messageId: "1", body: JSON.stringify(RULE) }] }],
      [
        "one from an on-failure destination",
        {
          Records: [{ messageId: "1", body: JSON.stringify({ requestContext: {}, requestPayload: RULE }) }],
        },
      ],
    ])("%s sweeps", async ([, event], { expect, onTestFinished }) => {
      const space = await cluster.space();
      const lambda = instance(space, onTestFinished);
      await space.run();
      expect(await lambda.invoke(event)).toEqual(event.Records && { batchItemFailures: [] });
      await drain(lambda);
      expect(await space.index("app")).toContain("secret.reroll.dev/db");
    });

    test("the secret's variables count, rotate, and are never printed", async ({
      expect,
      onTestFinished,
    }) => {
      const put = (SecretString) =>
        aws.call("secretsmanager", "PutSecretValue", { SecretId: outputs.secret_arn, SecretString });
      onTestFinished(() => put("{}"));
      const guarded = () => instance({ name: "shop" }, onTestFinished, { REROLL_NO_AUTH: "false" });
      const lambda = guarded();
      const status = async (token, later) => {
        const { headers, body } = binary("com.example.other", {}, { authorization: `Bearer ${token}` });
        const requestContext = { domainName: "function.example", http: { method: "POST" } };
        const event = { version: "2.0", rawPath: "/", rawQueryString: "", headers, body, requestContext };
        return (await lambda.invoke(event, later)).statusCode;
      };
      await put('{"REROLL_AUTH_TOKEN":"hush-one"}');
      expect([await status("hush-one"), await status("hush-two")]).toEqual([204, 401]);
      await put('{"REROLL_AUTH_TOKEN":"hush-two"}');
      expect(await status("hush-two")).toBe(401);
      expect([await status("hush-two", 5 * MINUTE), await status("hush-one")]).toEqual([204, 401]);

      await put("REROLL_AUTH_TOKEN=hush-three");
      expect(await status("hush-two", 5 * MINUTE)).toBe(204);
      await waitFor("the warning", () => lambda.output.includes("must be a JSON object"));
      const { thrown } = await guarded().invoke(RULE);
      expect(thrown).toContain("must be a JSON object");
      expect(lambda.output + thrown).not.toContain("hush");
    });

    test("a cluster with no audit log or no access entries is refused with the fix", async ({ expect }) => {
      Object.assign(aws.cluster, {
        logging: { clusterLogging: [] },
        accessConfig: { authenticationMode: "CONFIG_MAP" },
      });
      const { message } = await run(["plan", "-refresh=false"]).catch((error) => error);
      expect(message).toMatch(/audit log is off/);
      expect(message).toMatch(/takes no access entries/);
    });
  });
});
