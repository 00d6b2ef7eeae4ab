import type { Config } from "threadwire";

export default {
  graphs: {
    support: {
      nodes: { model_request: { label: "Writing" }, tools: { label: "Using tools" } },
      tools: {
        // Look-ups change nothing, so they may run again if a crash cuts them short.
        check_warehouse: {
          args: ["order_id"],
          summary: (result) => `${result.items.length} items, ${result.status}`,
          repeatable: true,
        },
        track_shipment: {
          args: ["order_id"],
          summary: (result) => `Last seen at ${result.last_seen}`,
          repeatable: true,
        },
        refund: { args: "all", sideEffect: true },
      },
      debug: true,
    },
  },
} satisfies Config;
