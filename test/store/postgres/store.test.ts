import { describe, expect, test } from "vitest";
import { memoryContract } from "../../memory/contract.ts";
import { storeContract } from "../contract.ts";
import { hasPostgres } from "../../support/servers/postgres.ts";
import { openPostgresStore, postgresOptions } from "../../support/stores.ts";
import { betweenPods, commitOf, storeOn } from "./pods.ts";
import { ownPostgres } from "./servers.ts";

describe.skipIf(!hasPostgres)("Postgres", () => {
  const postgres = ownPostgres();
  const options = () => postgresOptions(postgres.url);

  describe("the store contract", () => storeContract(() => openPostgresStore(options())));

  describe("the memory contract", () => memoryContract(() => openPostgresStore(options())));

  betweenPods(() => Array(2).fill(options()));

  test("of many pods that commit at one revision, one wins", async () => {
    const shared = options();
    const pods = await Promise.all([1, 2, 3, 4].map(() => storeOn(shared)));

    for (let revision = 0; revision < 3; revision++) {
      const threads = ["a", "b", "c", "d", "e"];
      const commits = pods.flatMap((pod) => threads.map((id) => pod.commit(id, commitOf(revision, { events: ["e"] }))));
      const won = (await Promise.all(commits)).filter((outcome) => outcome !== "conflict");
      expect(won.map(({ seq }) => seq)).toEqual(threads.map(() => revision + 1));
    }
  });

  test("names may hold what Postgres's text cannot", async () => {
    const store = await storeOn(options());
    const names = ["a\0", "a\\u0000", "a\ud83d", 'a"{,}'];
    const documents = new Map(names.map((name, index) => [name, String(index)]));
    await store.commit("t", commitOf(0, { documents, listed: { directory: "open:\0", at: 1 } }));

    expect(await store.documents("t", names)).toEqual(["0", "1", "2", "3"]);
    expect((await store.documentNames("t", "a")).sort()).toEqual(names.toSorted());
    expect(await store.listings("open:\0", undefined, 5)).toEqual([{ thread: "t", at: 1 }]);
  });

  test("a write that Postgres refuses does not fail those that were sent with it", async () => {
    const store = await storeOn(options());
    const [bad, good] = await Promise.allSettled([
      store.commit("a", commitOf(0, { record: "\0" })),
      store.commit("b", commitOf(0, { events: ["e"] })),
    ]);

    expect(bad.reason.message).toBe("Postgres refused the command.");
    expect(good.value).toMatchObject({ seq: 1 });
  });

  test("a document of 20 MB comes back whole", async () => {
    const store = await storeOn(options());
    const body = JSON.stringify({ text: 'é"\\\n'.repeat(2_500_000) });
    await store.commit("t", commitOf(0, { documents: new Map([["large", body]]) }));

    expect((await store.documents("t", ["large"]))[0] === body).toBe(true);
  });
});
