import type { Config } from "threadwire";

export default {
  graphs: {
    planner: {
      nodes: { model_request: { label: "Writing" }, tools: { label: "Using tools" } },
      subagents: ["task"],
      values: ["todos", "files"],
      tools: {
        task: { args: "all" },
        remember: { args: ["fact"], repeatable: true },
        set_reminder: { args: "all" },
        write_file: { args: ["file_path"] },
        find_places: {
          args: "all",
          summary: (result) => `${result.places.length} places`,
          repeatable: true,
          dynamic: true,
        },
      },
      debug: true,
    },
  },
} satisfies Config;
