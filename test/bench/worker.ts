import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { gzipSync } from "node:zlib";

/** Measures the bundle that Wrangler would upload. */
export function measureWorker(report) {
  const folder = mkdtempSync(join(tmpdir(), "reroll-worker-"));
  const env = {
    PATH: process.env.PATH,
    HOME: folder,
    WRANGLER_SEND_METRICS: "false",
    WRANGLER_HIDE_BANNER: "true",
    CLOUDFLARE_CF_FETCH_ENABLED: "false",
  };
  try {
    execFileSync(
      "node_modules/.bin/wrangler",
      ["deploy", "--dry-run", "--config", "infra/workers/wrangler.jsonc", "--outdir", folder],
      { env, stdio: "pipe" },
    );
    const { length } = gzipSync(readFileSync(join(folder, "index.js")));
    report("Worker bundle, gzipped", `${(length / 1000).toFixed(0)} KB`);
  } finally {
    rmSync(folder, { recursive: true });
  }
}
