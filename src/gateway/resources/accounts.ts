import type { BaseStore, Item } from "@langchain/langgraph";
import type { PlainItem } from "../../memory/plain.ts";
import type { Services } from "../services.ts";
import { isUnder } from "./memory.ts";

const STORE_PAGE = 100;

/** A user, and the prefixes of memory that are theirs although the items have no owner. */
export interface Account {
  id: string;
  prefixes: string[][];
}

/** All that is stored of a user, one JSON object at a time. The last one says that nothing is missing. */
export async function* exportAccount(services: Services, { id, prefixes }: Account): AsyncIterable<object> {
  const { sessions, memory, assistants, options } = services;
  yield* sessions.exportUser(id);
  for await (const item of memory.itemsOf(id, prefixes)) yield itemLine(item);
  for await (const item of itemsInStore(options.store, prefixes)) yield itemLine(item);
  for await (const assistant of assistants.all(id, () => {})) yield { type: "assistant", ...assistant };
  yield { type: "end" };
}

/** Says how much it found. It can be run again, as after a failure. */
export async function eraseAccount(services: Services, { id, prefixes }: Account): Promise<Record<string, number>> {
  const { sessions, memory, assistants, options } = services;
  // Threads go first, as their runs may still be writing to memory.
  const erased = await sessions.eraseUser(id);
  // Deleting would shift the pages of a search, so all names are read first.
  const names = [];
  for await (const { namespace, key } of itemsInStore(options.store, prefixes)) names.push({ namespace, key });
  for (const name of names) await options.store!.batch([{ ...name, value: null }]);
  const items = names.length + (await memory.erase(id, prefixes));
  return { ...erased, items, assistants: await assistants.erase(id) };
}

/** A store of the application's own knows no owners, so only the prefixes tell what is the user's. */
async function* itemsInStore(store: BaseStore | undefined, prefixes: string[][]) {
  for (const namespacePrefix of store ? prefixes : []) {
    for (let offset = 0; ; offset += STORE_PAGE) {
      const [page = []] = await store!.batch([{ namespacePrefix, limit: STORE_PAGE, offset }]);
      yield* page.filter(({ namespace }) => isUnder(namespace, namespacePrefix));
      if (page.length < STORE_PAGE) break;
    }
  }
}

function itemLine({ namespace, key, value, createdAt, updatedAt }: PlainItem | Item): object {
  return { type: "item", namespace, key, value, created_at: createdAt, updated_at: updatedAt };
}
