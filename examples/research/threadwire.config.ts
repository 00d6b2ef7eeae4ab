import type { Config } from "threadwire";

export default {
  graphs: {
    research: {
      nodes: {
        collect_sources: { key: "search", label: "Finding sources" },
        think: { label: "Thinking", text: "thinking" },
        write: { label: "Writing the answer" },
        review: { label: "Waiting for review" },
      },
      values: ["sources"],
      debug: true,
    },
  },
} satisfies Config;
