import { execFileSync, spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { ratio } from "./figures.ts";
import { Stage } from "./stage.ts";

const SAMPLES = 21;

/** Measures what a function's first request has to wait for. */
export async function measureStart(report) {
  const stage = await new Stage().start();
  try {
    await stage.still(2000);
    const [floors, times] = [[], []];
    for (let i = 0; i < SAMPLES; i++) {
      let start = performance.now();
      spawnSync(process.execPath, ["-e", "0"], { env: {} });
      floors.push(performance.now() - start);
      start = performance.now();
      const server = stage.launch(["serve", "source-changed"]);
      await server.ready;
      times.push(performance.now() - start);
      await server.stop();
    }
    report("Function cold start, from process start to ready", ratio(times, floors, "node -e 0"));

    const folder = join(stage.cluster.plane.folder, "worker");
    const env = {
      PATH: process.env.PATH,
      HOME: folder,
      WRANGLER_SEND_METRICS: "false",
      WRANGLER_HIDE_BANNER: "true",
      CLOUDFLARE_CF_FETCH_ENABLED: "false",
    };
    execFileSync(
      "node_modules/.bin/wrangler",
      ["deploy", "--dry-run", "--config", "infra/workers/wrangler.jsonc", "--outdir", folder],
      { env, stdio: "pipe" },
    );
    report(
      "Worker bundle, gzipped",
      `${(gzipSync(readFileSync(join(folder, "index.js"))).length / 1000).toFixed(0)} KB`,
    );
  } finally {
    await stage.stop();
  }
}
