export { createGateway, type Gateway } from "./gateway/gateway.ts";
export type { Config, GatewayOptions } from "./gateway/options.ts";
export type { Authenticate, Caller } from "./gateway/auth/authenticate.ts";
export type {
  Authorize,
  AuthorizeMetadata,
  Budget,
  BudgetHook,
  CredentialsHook,
  RefreshUser,
  TitleHook,
  User,
} from "./sessions/hooks.ts";
export type { GraphRules } from "./graphs/rules.ts";
