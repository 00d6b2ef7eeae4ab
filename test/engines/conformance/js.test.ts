import { join } from "node:path";
import { describe } from "vitest";
import { conformance } from "./suite.ts";

const project = join(import.meta.dirname, "js");

describe("JavaScript in the gateway's process", () => conformance({ project, flags: ["--engines", "0"] }));
describe("JavaScript behind the pipe", () => conformance({ project }));
