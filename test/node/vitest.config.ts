import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/node/**/*.test.ts"],
    globalSetup: "test/node/support/global-setup.ts",
    // The tests mostly wait for pods. More of them at once only keeps the kubelet from starting any.
    maxWorkers: 2,
    maxConcurrency: 4,
    testTimeout: 300_000,
    hookTimeout: 300_000,
    expect: { poll: { timeout: 150_000, interval: 500 } },
  },
});
