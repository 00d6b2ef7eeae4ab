import { Auth } from "@langchain/langgraph-sdk/auth";
import { startGateway } from "../../../support/pods.ts";
import { bearer, withAuth } from "../../../support/tokens.ts";
import { clientOf } from "../gateway.ts";

export function authWith(handlers) {
  return Object.entries(handlers).reduce((auth, [event, handler]) => auth.on(event, handler), new Auth());
}

/** The SDK's clients for Ada and Bob of the team "red", and Cy of "blue", who is an admin. */
export async function clientsOf(graphs, handlers?, options?) {
  const { url } = await startGateway(graphs, {
    ...withAuth,
    ...options,
    ...(handlers && { langgraphAuth: authWith(handlers) }),
  });
  const users = { ada: { team: "red" }, bob: { team: "red" }, cy: { team: "blue", permissions: ["admin"] } };
  const headers = await Promise.all(Object.entries(users).map(([name, claims]) => bearer(name, claims)));
  return headers.map((defaultHeaders) => clientOf(url, { defaultHeaders }));
}
