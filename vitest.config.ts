import { availableParallelism } from "node:os";
import { defaultExclude, defineConfig } from "vitest/config";

/** What `npm run test:postgres` runs again, on Postgres alone and beside Redis: the stories that lean most on a store. */
const ON_POSTGRES = [
  "test/sessions/{attachments,branches,commands,delivery,live-list,queries}/*.test.ts",
  "test/sessions/model.test.ts",
  "test/sessions/webhooks/webhooks.test.ts",
  "test/pods/{blame.slow,expiry,following}.test.ts",
  "test/graphs/checkpoints/saver.test.ts",
  "test/dialects/langgraph/resources/*.test.ts",
];

/** The tests of Python graphs need an environment, which `npm run test:python` makes. */
const INCLUDED: Record<string, string[]> = { postgres: ON_POSTGRES, python: ["test/python/**/*.test.ts"] };

export default defineConfig(({ mode }) => ({
  test: {
    // `npm test` leaves out the files that are named *.slow.test.ts, and `npm run test:all` adds them.
    include: INCLUDED[mode] ?? ["test/**/*.test.{ts,tsx}"],
    exclude: mode === "python" ? defaultExclude : [...defaultExclude, "test/python/**"],
    globalSetup: "test/support/setup.ts",
    // LangGraph's validation suite for savers needs them.
    globals: true,
    // Tests wait for conditions, so these only bound a failure.
    testTimeout: 60_000,
    hookTimeout: 60_000,
    expect: { poll: { timeout: 30_000, interval: 20 } },
    // Importing LangGraph and the gateway takes longer than most files' tests, so a worker keeps its modules from one
    // file to the next. A test must therefore undo what it changes in the process, and cannot use `vi.mock`.
    isolate: false,
    // Many tests wait for a lease or a timeout, which leaves room for one more worker than there are cores.
    maxWorkers: Math.min(availableParallelism() + 1, 8),
    env: {
      OPENAI_API_KEY: "",
      REDIS_URL: "",
      PORT: "",
      LANGSMITH_TRACING: "false",
      COPILOTKIT_TELEMETRY_DISABLED: "true",
    },
  },
}));
