import { HOOK_MODES } from "../systems/http.js";
import { langgraphApi } from "../systems/langgraph-api.js";
import { threadwire } from "../systems/threadwire.js";
import { everyInterface, peerCosts } from "./every-interface.js";

/** Every interface of one pod, and LangGraph's own server with the stream modes of `useStream`. */
export async function measure(rig) {
  const results = await everyInterface(rig, await threadwire(rig, { pooled: true }));
  return { ...results, langgraphApi: await peerCosts(rig, await langgraphApi(rig, { modes: HOOK_MODES })) };
}
