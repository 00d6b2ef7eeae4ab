import { authHeaders } from "../systems/client.js";
import { agUiChat, aiSdkChat, HOOK_MODES, langgraphChat, sseChat } from "../systems/http.js";
import { costsOf, firstMs, loopMs, tokenUs, turnMs, warmUp } from "./costs.js";

const KINDS = { tokenUs, turnMs, firstMs, loopMs };
const WARM_UP_TURNS = 400;

/** The figures of each interface of one pod. The interfaces take turns, round by round. */
export async function everyInterface(rig, pod) {
  const [{ url }, headers] = [pod.writer, await authHeaders("bench")];
  const chats = {
    socket: pod.chat,
    sse: sseChat(url, headers),
    closed: langgraphChat(`${url}/langgraph`, { headers, modes: HOOK_MODES }),
    open: langgraphChat(`${url}/langgraph`, { headers, modes: HOOK_MODES, prefix: "open-" }),
    useChat: aiSdkChat(url, headers),
    agUi: agUiChat(url, headers),
  };
  for (const chat of Object.values(chats)) await warmUp(rig, { chat }, WARM_UP_TURNS);
  const results = Object.fromEntries(Object.keys(chats).map((name) => [name, { discarded: [] }]));
  for (const [kind, measure] of Object.entries(KINDS)) {
    console.log(`  ${kind}`);
    const all = Object.entries(chats).map(async ([name, chat]) => {
      const { value, discarded } = await measure(rig, { processes: pod.processes, chat });
      Object.assign(results[name], { [kind]: value }).discarded.push(...discarded);
    });
    await Promise.all(all);
  }
  await rig.clear();
  return results;
}

/** The same figures for another server. */
export async function peerCosts(rig, peer) {
  console.log("  the peer");
  await warmUp(rig, peer, WARM_UP_TURNS);
  return costsOf(rig, peer, KINDS);
}
