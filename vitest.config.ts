import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/{unit,integration,e2e}/**/*.test.ts"],
    globalSetup: "test/support/global-setup.ts",
    setupFiles: "test/support/environment.ts",
    // Each file that needs a cluster starts its own, which takes about a core.
    maxWorkers: "100%",
    testTimeout: 90_000,
    hookTimeout: 120_000,
    expect: { poll: { interval: 25, timeout: 40_000 }, requireAssertions: true },
  },
});
