import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/**/*.test.{ts,tsx}"],
    globalSetup: "test/support/setup.ts",
    // LangGraph's validation suite for savers needs them.
    globals: true,
    // Tests wait for conditions, so these only bound a failure.
    testTimeout: 60_000,
    hookTimeout: 60_000,
    expect: { poll: { timeout: 30_000, interval: 20 } },
    maxWorkers: 2,
    env: { OPENAI_API_KEY: "", REDIS_URL: "", PORT: "", LANGSMITH_TRACING: "false" },
  },
});
