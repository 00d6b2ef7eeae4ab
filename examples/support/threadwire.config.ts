import type { Config } from "threadwire";

export default {
  graphs: {
    support: {
      nodes: { model_request: { label: "Writing" }, tools: { label: "Using tools" } },
      tools: {
        check_warehouse: { args: ["order_id"], summary: (result) => `${result.items.length} items, ${result.status}` },
        track_shipment: { args: ["order_id"], summary: (result) => `Last seen at ${result.last_seen}` },
        refund: { args: "all", sideEffect: true },
      },
      debug: true,
    },
  },
} satisfies Config;
