import { Hono } from "hono";
import type { Dialect, DialectEnv, DialectHost } from "../dialect.ts";

export function langgraphDialect(_host: DialectHost): Dialect {
  return { prefix: "/langgraph", routes: new Hono<DialectEnv>() };
}
