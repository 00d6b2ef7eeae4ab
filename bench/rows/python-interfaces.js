import { HOOK_MODES } from "../systems/http.js";
import { aegra, pythonPod } from "../systems/python.js";
import { everyInterface, peerCosts } from "./every-interface.js";

/** Every interface of one pod with Python graphs, and Aegra with the stream modes of `useStream`. Both are on Postgres. */
export async function measure(rig) {
  const results = await everyInterface(rig, await pythonPod(rig, "postgres"));
  return { ...results, aegra: await peerCosts(rig, await aegra(rig, { store: "postgres", modes: HOOK_MODES })) };
}
