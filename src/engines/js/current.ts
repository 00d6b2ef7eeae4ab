import { Ambient } from "../../async/ambient.ts";
import type { GatewayRequests, Requester } from "../engine.ts";

/** Who a graph's code is working for. Objects that many runs share, such as a store that a tool holds, look it up here. */
export interface CurrentVisit {
  gateway: Requester<GatewayRequests>;
  owner: string | undefined;
}

export const currentVisit = new Ambient<CurrentVisit>();
