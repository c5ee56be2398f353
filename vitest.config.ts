import { defineConfig } from "vitest/config";

// test/node has a configuration of its own.
export default defineConfig({
  test: {
    maxWorkers: 2,
    // A worker keeps its modules from file to file, and with them its control plane.
    isolate: false,
    maxConcurrency: 3,
    testTimeout: 120_000,
    hookTimeout: 120_000,
    projects: [
      // These need no build and no control plane.
      {
        extends: true,
        test: { name: "unit", include: ["test/unit/**/*.test.ts"], setupFiles: "test/support/unit-setup.ts" },
      },
      // The commands that people type, which `npm test` leaves out.
      {
        extends: true,
        test: {
          name: "command",
          include: ["test/command/**/*.test.ts"],
          globalSetup: "test/support/global-setup.ts",
        },
      },
      {
        extends: true,
        test: {
          name: "behaviour",
          include: ["test/behaviour/**/*.test.ts"],
          globalSetup: "test/support/global-setup.ts",
        },
      },
      // The ways to install and to try reroll. They build and start much from nothing, so `npm test` leaves them out.
      {
        extends: true,
        test: {
          name: "packaging",
          include: ["test/packaging/**/*.test.ts"],
          globalSetup: "test/support/global-setup.ts",
        },
      },
    ],
  },
});
