import { join } from "node:path";
import { PROBE } from "../../local/pin-webhook.ts";
import { cluster, target, until } from "./cluster.ts";
import { NodeSpace } from "./space.ts";

export const CURRENT = { chart: "infra/chart", image: target.image };
export const LAST_RELEASE = {
  chart: join(target.folder, "released/infra/chart"),
  image: target.releasedImage,
};

/** The namespaces with this label are the shared installation's. Any other on the cluster is left alone. */
export const SHARED = { "test.reroll.dev/shared": target.run };

const RELEASE = `reroll-${target.run}`;

const SEND = `
const [type, body, token] = process.argv.slice(1);
const authorization = "Bearer " + token;
const event = { "ce-specversion": "1.0", "ce-id": crypto.randomUUID(), "ce-source": "/test", "ce-type": type };
const headers = { ...event, authorization, "content-type": "application/json" };
fetch("http://127.0.0.1:8080", { method: "POST", headers, body }).then(({ status }) => console.log(status));`;

/** reroll as the chart installs it, in a namespace that enforces the restricted pod security standard. */
export class Installation {
  release = RELEASE;
  id = `deployment/${RELEASE}`;

  constructor(namespace) {
    this.home = new NodeSpace(cluster, namespace);
  }

  static async create(values, version = CURRENT) {
    const { name } = await NodeSpace.create({ "pod-security.kubernetes.io/enforce": "restricted" });
    const installation = new Installation(name);
    await installation.upgrade(values, version);
    return installation;
  }

  /** Installs or upgrades, and waits until only the new pods are left. Values of earlier calls are kept. */
  async upgrade(values = {}, { chart, image } = CURRENT, flags = []) {
    const [, repository, tag] = /^(.*):(.*)$/.exec(image);
    // Two cores must have room for several installations. The journal tells the tests what was decided.
    const common = { image: { repository, tag }, journal: true, resources: { requests: { cpu: "10m" } } };
    // The last release has no soak, and only the tests that are about it wait for one.
    if (chart === CURRENT.chart) common.soak = "0s";
    this.values = { ...this.values, ...values };
    const args = ["upgrade", "--install", RELEASE, chart, "-n", this.home.name, "-f", "-", ...flags];
    await cluster.tool("helm", args, JSON.stringify({ ...common, ...this.values }));
    await this.home.rolledOut(this.id);
    if (this.values.pin?.enabled) await this.pinsInForce();
  }

  /** The Service needs a moment more than its pods. Until then, a pod that asks for pins is refused. */
  async pinsInForce() {
    await this.home.rolledOut(`${this.id}-pin`);
    const namespace = this.values.namespaces?.[0] ?? "default";
    const pod = { ...PROBE, metadata: { ...PROBE.metadata, ownerReferences: [] } };
    await until("the webhook to be in force", () =>
      cluster.request("POST", `/api/v1/namespaces/${namespace}/pods?dryRun=All`, pod).catch(() => false),
    );
  }

  /** Stops it, runs `meanwhile`, and starts it again. */
  async whileDown(meanwhile) {
    await this.home.kubectl(["scale", this.id, "--replicas=0"]);
    await this.home.rolledOut(this.id);
    await meanwhile();
    await this.home.kubectl(["scale", this.id, "--replicas=1"]);
  }

  pods = () => this.home.pods(this.id);

  /** The log lines and journal records of all its present pods. */
  async output() {
    const logs = await Promise.all((await this.pods()).map((pod) => this.home.log(pod)));
    const lines = logs.flatMap((log) => log.split("\n").slice(0, -1));
    return lines.filter((line) => line.startsWith("{")).map((line) => JSON.parse(line));
  }

  /** The journal's records of a namespace. */
  async decisions(namespace) {
    return (await this.output())
      .filter(({ type, subject }) => type === "dev.reroll.decision" && subject.startsWith(`${namespace}/`))
      .map(({ data }) => data);
  }

  async token() {
    return atob((await this.home.get(`secret/${RELEASE}-auth`)).data.token);
  }

  /** Resolves once one of its pods has handled the event. It is sent from inside, past the NetworkPolicy. */
  async send(type, data) {
    const command = ["node", "-e", SEND, `dev.reroll.${type}`, JSON.stringify(data), await this.token()];
    const status = (await this.home.kubectl(["exec", this.id, "--", ...command])).trim();
    if (status !== "204") throw new Error(`${type}: ${status}`);
  }
}
