import { configMap, ON, workload } from "../../support/manifests.ts";
import { target } from "./cluster.ts";

function server(name, reload, args, port, replicas) {
  const manifest = workload(name, {
    image: target.serverImages[name],
    annotations: { ...ON, "reroll.dev/reload": reload },
    volumes: [
      { name: "config", configMap: { name } },
      { name: "data", emptyDir: {} },
    ],
    spec: { replicas },
  });
  const pod = manifest.spec.template.spec;
  const ports = [{ name: "web", containerPort: port }];
  Object.assign(pod.containers[0], {
    args,
    ports,
    readinessProbe: { tcpSocket: { port }, periodSeconds: 1 },
  });
  Object.assign(pod, { automountServiceAccountToken: false, terminationGracePeriodSeconds: 2 });
  return manifest;
}

/** Each is a workload and the ConfigMap of its own name, whose `data` makes it answer with a word. */
export const SERVERS = {
  nginx: {
    data: (word) => ({
      "nginx.conf": `daemon off; user root; pid /data/pid; error_log stderr; events {}
        http { access_log off; server { listen 8080; location / { return 200 "${word}"; } } }`,
    }),
    workload: (replicas, reload = "signal:HUP") =>
      server("nginx", reload, ["-c", "/config/nginx.conf"], 8080, replicas),
    word: async (ip) => (await fetch(`http://${ip}:8080/`, { headers: { connection: "close" } })).text(),
  },
  prometheus: {
    data: (word) => ({ "prometheus.yml": `global: { external_labels: { word: ${word} } }` }),
    workload: (replicas, reload = "http:web/-/reload") =>
      server(
        "prometheus",
        reload,
        ["--config.file=/config/prometheus.yml", "--storage.tsdb.path=/data", "--web.enable-lifecycle"],
        9090,
        replicas,
      ),
    word: async (ip) =>
      /word: (\w+)/.exec(await (await fetch(`http://${ip}:9090/api/v1/status/config`)).text())?.[1],
  },
};

export function deployServer(space, name, replicas, reload) {
  return space.deploy(configMap(name, SERVERS[name].data("one")), SERVERS[name].workload(replicas, reload));
}

export const addressesOf = async (space, name) => (await space.pods(name)).map(({ status }) => status.podIP);

/** What each pod answers now. */
export function wordsOf(name, addresses) {
  return Promise.all(addresses.map((ip) => SERVERS[name].word(ip).catch(() => undefined)));
}
