import { runsOn } from "./runs.js";

export function measure(rig) {
  return runsOn(rig, ["threadwire", "tiered", "postgres", "inProcess"]);
}
