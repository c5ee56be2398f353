import { once } from "node:events";
import { connect } from "node:net";
import { text } from "node:stream/consumers";
import { describe } from "vitest";
import { target } from "./support/cluster.ts";
import { addressesOf, deployServer, SERVERS, wordsOf } from "./support/servers.ts";
import { test } from "./support/test.ts";

describe.skipIf(!target.serverImages).concurrent("reload", () => {
  test("nginx gets a signal once its file is there, and an open connection survives", async ({
    bareSpace: space,
    install,
    expect,
  }) => {
    // Only the check of the files can end it in time.
    const reroll = await install({ reload: { enabled: true, signals: true }, kubeletDelay: "1h" });
    await deployServer(space, "nginx", 2);
    const [before, addresses] = [await space.containers("nginx"), await addressesOf(space, "nginx")];
    await expect.poll(() => wordsOf("nginx", addresses)).toEqual(["one", "one"]);
    const socket = connect(8080, addresses[0]);
    await once(socket, "connect");
    socket.write("GET / HTTP/1.0\r\n");

    await space.set("configmap/nginx", { ...SERVERS.nginx.data("canary"), extra: "1" });
    await expect.poll(() => wordsOf("nginx", addresses)).toEqual(["canary", "canary"]);
    socket.write("\r\n");
    expect(await text(socket)).toMatch(/^HTTP\/1.1 200.*one$/s);
    expect(await space.settled("nginx")).toBe(0);

    await space.set("configmap/nginx", { ...SERVERS.nginx.data("three"), extra: null });
    await expect.poll(() => wordsOf("nginx", addresses)).toEqual(["three", "three"]);
    expect([await space.settled("nginx"), await space.containers("nginx")]).toEqual([0, before]);
    expect(JSON.stringify(await reroll.output())).not.toContain("canary");
  });

  test("Prometheus reloads by HTTP, keeps running on a broken config, and takes the fix", async ({
    space,
    expect,
  }) => {
    const id = "prometheus";
    await deployServer(space, id, 2);
    const [before, addresses] = [await space.containers(id), await addressesOf(space, id)];
    await expect.poll(() => wordsOf(id, addresses)).toEqual(["one", "one"]);
    await space.set("configmap/prometheus", SERVERS.prometheus.data("two"));
    await expect.poll(() => wordsOf(id, addresses)).toEqual(["two", "two"]);
    await space.settled(id);

    await space.set("configmap/prometheus", { "prometheus.yml": "hunter2: broken" });
    expect((await space.event(id, "Failed")).message).toContain("of 2 pods refused the reload with HTTP 500");
    expect([(await space.status(id)).state, await wordsOf(id, addresses)]).toEqual([
      "failed",
      ["two", "two"],
    ]);
    // Its reply quotes the file.
    expect(JSON.stringify([await space.reroll.output(), await space.events(id)])).not.toContain("hunter2");

    await space.set("configmap/prometheus", SERVERS.prometheus.data("fixed"));
    await expect.poll(() => wordsOf(id, addresses)).toEqual(["fixed", "fixed"]);
    expect([await space.settled(id), await space.containers(id)]).toEqual([0, before]);
  });

  test("an image with no kill gets a Warning, whose advice works", async ({ space, expect }) => {
    const id = "prometheus";
    await deployServer(space, id, 1, "signal:HUP");
    const before = await space.containers(id);
    await space.set("configmap/prometheus", SERVERS.prometheus.data("two"));
    expect((await space.event(id, "Failed")).message).toMatch(/neither sh nor kill.*reload: http/);
    await space.annotate(id, { "reroll.dev/reload": "http:9090/-/reload" });
    await space.recorded(id);
    expect([await wordsOf(id, await addressesOf(space, id)), await space.containers(id)]).toEqual([
      ["two"],
      before,
    ]);
  });
});
