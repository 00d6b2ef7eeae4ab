import { createContext, createElement, useContext, type ReactNode } from "react";
import type { Client } from "../client.ts";

const ClientContext = createContext<Client | null>(null);

/** Gives the hooks below it their client. Unmounting it neither closes the client nor stops a run. */
export function ThreadwireProvider({ client, children }: { client: Client; children?: ReactNode }): ReactNode {
  return createElement(ClientContext.Provider, { value: client }, children);
}

/** The client of the nearest `ThreadwireProvider`. */
export function useClient(): Client {
  const client = useContext(ClientContext);
  if (!client) throw new Error("Threadwire's hooks need a <ThreadwireProvider client={…}> above them.");
  return client;
}
