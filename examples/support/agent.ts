import { setTimeout as sleep } from "node:timers/promises";
import { createAgent, humanInTheLoopMiddleware, tool } from "langchain";
import * as z from "zod";
import { modelOr } from "../model.ts";
import { script } from "./script.ts";

const order = z.object({ order_id: z.string().describe("An order number, such as 2026-001") });

const checkWarehouse = tool(
  async ({ order_id }, { signal }) => {
    await sleep(300, undefined, { signal });
    return { order_id, status: "packed", items: ["Trail shoes", "Wool socks"], total: 128 };
  },
  { name: "check_warehouse", description: "What an order holds and whether it has been packed.", schema: order },
);

const trackShipment = tool(
  async ({ order_id }, { signal }) => {
    await sleep(500, undefined, { signal });
    return { order_id, carrier: "Northwind Post", last_seen: "Leeds depot", days_left: 2 };
  },
  { name: "track_shipment", description: "Where an order's parcel is.", schema: order },
);

const refund = tool(({ order_id, amount }) => ({ order_id, refunded: amount }), {
  name: "refund",
  description: "Pays an order back. A person approves each refund.",
  schema: order.extend({ amount: z.number().positive() }),
});

export const agent = createAgent({
  model: modelOr(script),
  tools: [checkWarehouse, trackShipment, refund],
  systemPrompt:
    "You help a shop's customers with their orders. Look in the warehouse and track the parcel at the same time.",
  middleware: [
    humanInTheLoopMiddleware({ interruptOn: { refund: { allowedDecisions: ["approve", "edit", "reject"] } } }),
  ],
});
