/** Starts nothing more after a failure, and rejects with it once all that was under way has ended. */
export async function inParallel<Item>(items: Iterable<Item>, width: number, work: (item: Item) => Promise<unknown>) {
  const left = [...items].reverse();
  const failures: unknown[] = [];
  const lane = async () => {
    while (left.length > 0 && failures.length === 0) await work(left.pop()!).catch((error) => failures.push(error));
  };
  await Promise.all(Array.from({ length: width }, lane));
  if (failures.length > 0) throw failures[0];
}
