import { times } from "../rounds.js";
import { threadwire } from "../systems/threadwire.js";

/** Each answer is another text. Postgres would compress a conversation that repeats one to almost nothing. */
const scriptOf = (turn) => ({ tokens: 100, first: 100 * turn });

/** The files of a schema's tables and indexes, with no dead rows in them, less what they take when empty. */
async function growthOf(postgres, schema, work) {
  const size = async () => {
    await postgres.rows("VACUUM FULL");
    const sql = `SELECT sum(pg_total_relation_size(format('%I.%I', schemaname, tablename)))::int AS bytes
      FROM pg_tables WHERE schemaname = $1`;
    return (await postgres.rows(sql, [schema]))[0].bytes;
  };
  const before = await size();
  await work();
  return { kb: ((await size()) - before) / 1024, discarded: [] };
}

export async function measure(rig) {
  const turns = rig.quick ? 20 : 100;
  const system = await threadwire(rig, { store: "postgres", args: ["--retain-ms", "1000"] });
  const { postgres } = system;
  const ours = await growthOf(postgres, "threadwire", async () => {
    const client = await system.connect();
    const thread = await client.thread();
    await times(turns, (turn) => client.turn(thread, scriptOf(turn)), 1);
    await rig.until(async () => (await postgres.rows("SELECT FROM threadwire.events")).length === 1);
  });

  const peer = rig.process("servers/postgres-saver.js", { node: ["--import", "tsx"], env: { URL: postgres.url } });
  await peer.call("setup");
  const scripts = Array.from({ length: turns }, (_, turn) => scriptOf(turn));
  return { postgres: ours, postgresSaver: await growthOf(postgres, "public", () => peer.call("turns", scripts)) };
}
