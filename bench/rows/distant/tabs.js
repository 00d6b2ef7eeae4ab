// The users' browser tabs. They have a process of their own, so that their work does not delay the bystander's client.
import { times } from "../../rounds.js";
import { answer } from "../../servers/agent.js";
import { Client } from "../../systems/client.js";

/** More sockets than this that connect at once would overflow the pod's queue in the kernel. */
const CONNECTING = 400;

let tabs = [];
let clients = [];

/** Each user has one thread with one turn. */
answer("prepare", async (url, count) => {
  tabs = await times(count, async (index) => {
    const client = await Client.connect(url, `user-${index}`);
    const thread_id = await client.thread();
    await client.turn(thread_id, { tokens: 5 });
    client.close();
    return { thread_id, seq: client.seq };
  });
});

/** Half of the tabs go on from their last event, and half were reloaded and need a snapshot. None tries twice. */
answer("return", async (url) => {
  const began = performance.now();
  const followed = [];
  const follow = (client, { thread_id, seq }, reloaded) =>
    reloaded ? client.snapshot(thread_id) : client.send("subscribe", { thread_id, after_seq: seq });
  const connect = async (index) => {
    const client = await Client.connect(url, `user-${index}`);
    followed.push(
      follow(client, tabs[index], index % 2 === 1).then(
        () => 0,
        () => 1,
      ),
    );
    return client;
  };
  clients = await times(tabs.length, connect, CONNECTING);
  const refused = (await Promise.all(followed)).reduce((sum, each) => sum + each);
  return { returnS: (performance.now() - began) / 1000, refused };
});

answer("leave", () => clients.splice(0).forEach((client) => client.close()));
