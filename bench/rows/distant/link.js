// The network between the pods and Postgres. It has a process of its own, so that nothing else adds to its delay.
import { atDistance } from "../../../test/support/servers/distance.ts";
import { answer } from "../../servers/agent.js";

answer("open", async (url, roundTripMs) => (await atDistance(url, roundTripMs)).url);
