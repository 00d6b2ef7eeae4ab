import { setTimeout as sleep } from "node:timers/promises";
import { caughtUp, eventually, Fleet, stallReplica } from "../redis/deployments.ts";

/** A Redis Cluster of three masters, each with a replica. */
export class Shards {
  #fleet = new Fleet();
  #pairs = [];

  async start() {
    const { masters, replicate } = await this.#fleet.cluster();
    for (const master of masters) this.#pairs.push({ master, replica: await replicate(master) });
    this.url = `redis+cluster://${this.#nodes.map(({ port }) => `127.0.0.1:${String(port)}`).join()}`;
  }

  get masters() {
    return this.#pairs.map(({ master }) => master);
  }

  get #nodes() {
    return this.#pairs.flatMap(({ master, replica }) => [master, replica]);
  }

  /**
   * Kills the master and promotes its replica, which has heard nothing for `lagMs`. Resolves, once the old master is
   * back as a replica, with what was lost: the two servers are compared just before the kill.
   */
  async failOver(master, lagMs) {
    const pair = this.#pairs.find((each) => each.master === master);
    const { replica } = pair;
    const from = Date.now();
    if (lagMs) await stallReplica(master, replica).then(() => sleep(lagMs));
    await master.admin.client("PAUSE", 60_000, "WRITE");
    const to = Date.now();
    if (!lagMs) await caughtUp(master, replica);
    const losses = lagMs ? await differences(master.admin, replica.admin) : [];
    await master.kill();
    await replica.admin.cluster("FAILOVER", "TAKEOVER");
    await replica.admin.config("SET", "masteruser", "", "masterauth", "");
    await master.start();
    await eventually(async () => (await master.admin.info("replication")).includes("master_link_status:up"));
    // The next promotion takes the highest epoch that its node has heard of, so all must have heard of this one.
    for (const { admin } of this.#nodes)
      await eventually(async () => (await admin.cluster("NODES")).includes(`slave ${replica.id}`));
    Object.assign(pair, { master: replica, replica: master });
    return losses.map((loss) => ({ ...loss, from, to }));
  }

  stop() {
    return this.#fleet.stop();
  }
}

/** The threads that go back, each with the last `seq` that it keeps, and those that only lose an entry of an index. */
async function differences(master, replica) {
  await replica.readonly();
  const threads = (await master.keys("*:state")).map(async (key) => {
    const [had, kept] = await Promise.all(
      [master, replica].map((each) => each.hmget(key, "user", "revision", "number")),
    );
    return had.join() === kept.join() ? [] : { thread_id: /\{(.+)\}/.exec(key)[1], kept: Number(kept[0]) };
  });
  const indexes = [...(await master.keys("*:due:*")), ...(await master.keys("*:directory:*"))].map(async (key) => {
    const [had, kept] = await Promise.all([master, replica].map((each) => each.zrange(key, 0, "-1")));
    return had.filter((entry) => !kept.includes(entry)).map((entry) => ({ thread_id: entry.split(" ")[0] }));
  });
  return (await Promise.all([...threads, ...indexes])).flat();
}
