export { createGateway, type Gateway } from "./gateway/gateway.ts";
export type { Config, GatewayOptions } from "./gateway/options.ts";
export type { Authenticate } from "./gateway/identity.ts";
export type { Authorize } from "./sessions/access.ts";
export type { GraphRules } from "./graphs/rules.ts";
