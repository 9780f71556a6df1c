import { availableParallelism } from "node:os";
import { defineConfig } from "vitest/config";

const project = (name, include, more) => ({ extends: true, test: { name, include: [include], ...more } });

/** It turns tracing on, which lasts as long as its process. */
const TRACING = "test/integration/secrecy.test.ts";

export default defineConfig({
  test: {
    projects: [
      project("quick", "test/{unit,integration,e2e}/**/*.test.ts", { exclude: [TRACING] }),
      project("quick-isolated", TRACING, { isolate: true }),
      // Many of these wait for a backoff or a failing pod, which alone takes over 30 s.
      project("long", "test/long/**/*.test.ts", {
        testTimeout: 240_000,
        expect: { poll: { timeout: 120_000 } },
      }),
    ],
    setupFiles: "test/support/environment.ts",
    globalSetup: "test/support/global-setup.ts",
    // Each file starts its own cluster, and then spends much of its time waiting for it.
    maxWorkers: 2 * availableParallelism(),
    // A worker then loads the source once, and not again for each file.
    isolate: false,
    restoreMocks: true,
    unstubEnvs: true,
    testTimeout: 90_000,
    hookTimeout: 120_000,
    expect: { poll: { interval: 25, timeout: 40_000 }, requireAssertions: true },
  },
});
