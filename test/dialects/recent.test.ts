import { expect, test } from "vitest";
import { asking, chain, ScriptedModel } from "../support/graphs.ts";
import { startGateway } from "../support/pods.ts";
import { bearer, withAuth } from "../support/tokens.ts";
import { clientOf, saying } from "./langgraph/gateway.ts";
import { all } from "./langgraph/sdk.ts";

const graph = chain({ chat: asking(new ScriptedModel(() => ["ok"])) });

test.each([false, true])(
  "what a pod keeps of one user's turn does not reach another who may not read the history (open: %s)",
  async (open) => {
    const authorize = ({ user, command }) => user.identity === "ann" || command !== "history";
    const { url } = await startGateway({ chat: { graph, open } }, { ...withAuth, authorize });
    const turn = async (name, input) => {
      const client = clientOf(url, { defaultHeaders: await bearer(name) });
      const parts = await all(client.runs.stream("t", "chat", { input, streamMode: "values" })).catch(String);
      return JSON.stringify(parts);
    };
    const filler = Array.from({ length: 99 }, (_, index) => ({ type: "human", content: `line ${index}` }));
    await turn("ann", saying("long ago"));
    await turn("ann", { messages: filler });
    expect(await turn("ann", saying("again"))).toContain("long ago");

    const bobs = await turn("bob", saying("hello"));
    expect(bobs).not.toContain("long ago");
    expect(bobs).toContain("There is no thread t.");
  },
);
