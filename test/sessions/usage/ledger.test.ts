import { expect, onTestFinished, test } from "vitest";
import { Ledger } from "../../../src/sessions/usage/ledger.ts";
import { onBothStores } from "../../support/stores.ts";

const call = (total_tokens) => ({ model: "m", input_tokens: total_tokens, output_tokens: 0, total_tokens });
const charge = (attempt, count, ...tokens) => ({ attempt, began: Date.now(), count, calls: tokens.map(call) });

onBothStores("the ledger", ({ open }) => {
  test("counts a call once, though a frozen pod and the one that took its run over both send it", async () => {
    const store = await open();
    onTestFinished(() => store.close());
    const [frozen, successor] = [new Ledger(store), new Ledger(store)];

    await frozen.charge("ann", charge("first", 1, 1));
    await Promise.all([
      successor.charge("ann", charge("first", 2, 1, 10)),
      frozen.charge("ann", charge("first", 2, 10)),
      successor.charge("ann", charge("second", 1, 100)),
    ]);
    successor.concluded("second");
    await successor.charge("ann", charge("third", 1, 1000));
    await frozen.charge("ann", charge("first", 3, 10, 10_000));

    expect(await frozen.days("ann")).toMatchObject([{ model: "m", total_tokens: 11_111 }]);
    expect(await successor.spent("ann")).toMatchObject({ day: 11_111, month: 11_111 });
    expect(await successor.days("bob")).toEqual([]);
  });
});
