export { ThreadwireRunner, type RunnerOptions } from "./runner.ts";
