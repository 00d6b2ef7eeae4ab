import { connect } from "./client.ts";
import { lasting } from "./controls.ts";
import { startGateway } from "./pods.ts";

/** A followed thread whose `deploy` ends its pod, also in the middle of a step, and goes on with the next graph. */
export async function deployable(graph) {
  const store = lasting({});
  let pod = await startGateway({ graph }, store);
  const thread = await (await connect(pod.url)).create("graph");
  return Object.assign(thread, {
    async deploy(next = graph) {
      await pod.close();
      pod = await startGateway({ graph: next }, store);
      const { client } = await (await connect(pod.url)).follow(thread.id, { after_seq: 0 });
      Object.assign(thread, { client, url: pod.url });
    },
  });
}
