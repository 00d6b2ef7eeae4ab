// What the users of `threadwire serve` may see. The card's number, which is in a tool's result, stays on the server.
export default {
  graphs: {
    shop: {
      tools: {
        find_order: { args: "all", repeatable: true, summary: ({ last_seen }) => `Last seen at ${last_seen}` },
        refund: { args: "all", summary: ({ refunded }) => `£${refunded} paid back` },
      },
    },
  },
};
