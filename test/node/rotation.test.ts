import { describe } from "vitest";
import { configKey, configMap, secret, secretKey } from "../support/manifests.ts";
import { app } from "./support/apps.ts";
import { test } from "./support/test.ts";

const idOf = (kind) => `${kind.toLowerCase()}/${kind.toLowerCase()}`;

const SOURCES = {
  "secret/db": {
    kinds: ["Deployment", "StatefulSet", "DaemonSet"],
    make: (values) => secret("db", values),
    key: secretKey("db", "password"),
    all: { secretRef: { name: "db" } },
    volume: (items) => ({ name: "db", secret: { secretName: "db", items } }),
  },
  "configmap/db": {
    kinds: ["Deployment"],
    make: (values) => configMap("db", values),
    key: configKey("db", "password"),
    all: { configMapRef: { name: "db" } },
    volume: (items) => ({ name: "db", configMap: { name: "db", items } }),
  },
};

const WAYS = {
  env: ({ key }) => ({ env: [key] }),
  envFrom: ({ all }) => ({ envFrom: [all] }),
  "a volume": ({ volume }) => ({ volumes: [volume()] }),
  "a volume's items": ({ volume }) => ({ volumes: [volume([{ key: "password", path: "password" }])] }),
  subPath: ({ volume }) => ({
    volumes: [volume()],
    volumeMounts: [{ name: "db", mountPath: "/config/password", subPath: "password" }],
  }),
};

describe.for(Object.entries(SOURCES))("%s", ([source, shape]) => {
  test.concurrent.for(["env", "envFrom", "a volume", "subPath"])(
    `reaches each ${shape.kinds.join(", ")} through %s, in one rollout`,
    async (way, { space, expect }) => {
      const apps = shape.kinds.map((kind) => app(kind.toLowerCase(), { kind, ...WAYS[way](shape) }));
      const ids = shape.kinds.map(idOf);
      await space.deploy(shape.make({ password: "one" }), ...apps);
      for (const id of ids) await space.prints(id, "one");

      await space.set(source, { password: "two" });
      for (const id of ids) await space.prints(id, "two");
      for (const id of ids) expect([id, await space.settled(id)]).toEqual([id, 1]);
      const { workloads } = await space.json(["status"]);
      expect(workloads.map(({ state }) => state)).toEqual(ids.map(() => "fresh"));
      expect(await space.events(ids[0], "Rolled")).toMatchObject([
        { message: expect.stringContaining(source) },
      ]);
    },
  );

  test.concurrent("restarts nothing for a key that no container reads", async ({ space, expect }) => {
    const ways = { variable: "env", items: "a volume's items", file: "subPath" };
    const ids = Object.keys(ways);
    await space.deploy(
      shape.make({ password: "one", other: "x" }),
      ...ids.map((id) => app(id, WAYS[ways[id]](shape))),
    );
    const containers = () => Promise.all(ids.map((id) => space.containers(id)));
    const before = await containers();

    await space.setAndAwaitDecision(source, { other: "y" }, ids);
    for (const id of ids) expect([id, await space.settled(id)]).toEqual([id, 0]);
    expect(await containers()).toEqual(before);
  });
});
