export * from "../rules.ts";
