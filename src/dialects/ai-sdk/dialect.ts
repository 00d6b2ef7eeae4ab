import { Hono } from "hono";
import type { Dialect, DialectEnv, DialectHost } from "../dialect.ts";

export function aiSdkDialect(_host: DialectHost): Dialect {
  return { prefix: "/ai-sdk", routes: new Hono<DialectEnv>() };
}
