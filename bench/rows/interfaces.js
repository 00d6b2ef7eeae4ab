import { authHeaders } from "../systems/client.js";
import { agUiChat, aiSdkChat, HOOK_MODES, langgraphChat, sseChat } from "../systems/http.js";
import { langgraphApi } from "../systems/langgraph-api.js";
import { threadwire } from "../systems/threadwire.js";
import { costsOf, firstMs, loopMs, tokenUs, turnMs, warmUp } from "./costs.js";

const KINDS = { tokenUs, turnMs, firstMs, loopMs };

/** Every interface of one pod, and LangGraph's own server with the stream modes of `useStream`. */
export async function measure(rig) {
  const pod = await threadwire(rig);
  const [{ url }, headers] = [pod.writer, await authHeaders("bench")];
  const chats = {
    socket: pod.chat,
    sse: sseChat(url, headers),
    closed: langgraphChat(`${url}/langgraph`, { headers, modes: HOOK_MODES }),
    open: langgraphChat(`${url}/langgraph`, { headers, modes: HOOK_MODES, prefix: "open-" }),
    useChat: aiSdkChat(url, headers),
    agUi: agUiChat(url, headers),
  };
  for (const chat of Object.values(chats)) await warmUp(rig, { chat }, 400);
  const results = {};
  for (const [name, chat] of Object.entries(chats)) {
    console.log(`  ${name}`);
    results[name] = await costsOf(rig, { processes: pod.processes, chat }, KINDS);
  }
  await rig.clear();

  console.log("  langgraphApi");
  const peer = await langgraphApi(rig, { modes: HOOK_MODES });
  await warmUp(rig, peer, 400);
  return { ...results, langgraphApi: await costsOf(rig, peer, KINDS) };
}
