export * from "../../engines/json.ts";
