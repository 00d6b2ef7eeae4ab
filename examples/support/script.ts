import { ToolMessage } from "@langchain/core/messages";
import { spoken } from "../model.ts";
import { toolCalls, type Script } from "../scripted-model.ts";

const POLICY = [
  "**Thirty days.** You can send anything back within thirty days of its delivery, as long as it is clean and has its labels.",
  "**Free postage.** Print the label from your order page and hand the parcel in at any post office. Keep the receipt until we confirm.",
  "**Refunds.** We pay back to the card that you used, within five working days of the parcel reaching our warehouse.",
  "**Exchanges.** For another size or colour, we send the new item as soon as the carrier has scanned the old one.",
  "**Faults.** A faulty item can come back for two years. Send a photo first, as we can often replace it without a return.",
  "**Gifts.** With a gift receipt, the person who got the gift can exchange it or take a voucher, and the giver is not told.",
  "**Sale items.** The same rules hold in a sale, and we pay back the price that you paid rather than the price on the label.",
  "**Exceptions.** We cannot take back things that were made to order, opened cosmetics or vouchers, unless they are faulty.",
];

/** Stands in for a model when there is no API key. */
export const script: Script = async function* (messages, signal) {
  const questions = messages.filter((message) => message.type === "human").map((message) => message.text);
  const question = questions.at(-1) ?? "";
  const order_id =
    questions
      .join(" ")
      .match(/\d{4}-\d{3}/g)
      ?.at(-1) ?? "2026-001";
  const last = messages.at(-1);

  if (ToolMessage.isInstance(last) && last.name === "refund") {
    const paid = /"refunded":([\d.]+)/.exec(last.text)?.[1];
    const done = `I have refunded **£${paid}** for order ${order_id}. It will be on your card within five working days.`;
    yield* spoken(paid ? done : `The refund for order ${order_id} was not approved, so nothing was paid.`, signal);
  } else if (ToolMessage.isInstance(last)) {
    const answer = `Order **${order_id}** is on its way.

- The warehouse has packed both items: trail shoes and wool socks.
- Northwind Post last scanned the parcel at its Leeds depot.

It should reach you in two days. If it has not come by then, ask me for a refund, or about our returns policy.`;
    yield* spoken(answer, signal);
  } else if (/refund/i.test(question)) {
    yield toolCalls({ name: "refund", args: { order_id, amount: 128 } });
  } else if (/policy|return/i.test(question)) {
    yield* spoken(
      `Here is our returns policy in full.\n\n${POLICY.map((rule, index) => `${index + 1}. ${rule}`).join("\n")}`,
      signal,
    );
  } else if (/order|parcel|\d{4}-\d{3}/i.test(question)) {
    yield toolCalls({ name: "check_warehouse", args: { order_id } }, { name: "track_shipment", args: { order_id } });
  } else {
    yield* spoken(
      'I can help with orders. Try "Where is order 2026-001?", "Refund it" or "What is your returns policy?"',
      signal,
    );
  }
};
