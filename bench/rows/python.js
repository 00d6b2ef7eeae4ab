import { execFileSync } from "node:child_process";
import { compare, percentile } from "../rounds.js";
import { authHeaders } from "../systems/client.js";
import { langgraphChat } from "../systems/http.js";
import { aegra, langgraphDev, programOf, PROJECT, pythonPod } from "../systems/python.js";
import { costsOf, firstMs, longMs, loopMs, streamed, tokenUs, turnMs, warmUp, warmUpFully } from "./costs.js";

async function served(rig, store, overSocket) {
  const pod = await pythonPod(rig, store);
  const headers = await authHeaders("bench");
  return overSocket ? pod : { ...pod, chat: langgraphChat(`${pod.writer.url}/langgraph`, { headers }) };
}

function inProcess(rig) {
  const { runs, script } = streamed(rig);
  const args = ["-B", "in_process.py", rig.quick ? "2" : "4", String(runs), JSON.stringify(script)];
  const [, ...rounds] = JSON.parse(
    execFileSync(programOf("aegra", "python"), args, { cwd: PROJECT, encoding: "utf8" }),
  );
  return { tokenUs: percentile(rounds, 0.5), discarded: [] };
}

export async function measure(rig) {
  const all = {
    postgres: () => served(rig, "postgres"),
    aegra: () => aegra(rig, { store: "postgres" }),
    tiered: () => served(rig, "both"),
    aegraTiered: () => aegra(rig, { store: "both" }),
    langgraphDev: () => langgraphDev(rig),
    socket: () => served(rig, "redis", true),
  };
  const results = await compare(rig, all, async (start, name) => {
    const system = await start();
    // `langgraph dev` looks for a new run about once a second, so its threads take their turns side by side.
    const waits = name === "langgraphDev";
    const turn = () => turnMs(rig, system, waits ? { threads: 20, atOnce: 20 } : {});
    await (system.writer ? warmUpFully(rig, system) : warmUp(rig, system, waits ? 20 : 500));
    if (name === "socket") return costsOf(rig, system, { tokenUs, turnMs, longMs });
    return costsOf(rig, system, { tokenUs, turnMs: turn, firstMs, loopMs });
  });
  return { ...results, inProcess: inProcess(rig) };
}
