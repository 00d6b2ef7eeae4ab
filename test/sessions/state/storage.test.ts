import { statSync } from "node:fs";
import { expect, test } from "vitest";
import { agents, cast, DeltaState, obey } from "../../support/agents.ts";
import { connect } from "../../support/client.ts";
import { lasting } from "../../support/controls.ts";
import { asking, chain, ScriptedModel } from "../../support/graphs.ts";
import { startGateway } from "../../support/pods.ts";

// For 100 turns against 1,000: STORAGE_TURNS=100 npx vitest run test/sessions/storage.test.ts
const few = Number(process.env.STORAGE_TURNS ?? 10);

const model = new ScriptedModel(obey);

/** The size of the data file after a conversation, less that of one with no turns. */
async function bytesAfter(graph, opening, turns) {
  const sizes = [];
  for (const count of [0, turns]) {
    const { data } = lasting({});
    // A trimmed log would hide how the rest grows.
    const gateway = await startGateway({ graph }, { data, retainEvents: 2 ** 30 });
    const thread = await (await connect(gateway.url)).create("graph");
    for (let turn = 0; turn < count; turn++) {
      thread.client.frames.length = 0;
      expect((await thread.turn(`${opening} ${turn} ${"word ".repeat(120)}`)).type).toBe("run.completed");
    }
    await gateway.close();
    sizes.push(statSync(data).size);
  }
  return sizes[1] - sizes[0];
}

test.for([
  ["a plain messages channel", chain({ chat: asking(model) }), "hi"],
  ["a delta channel", chain({ chat: asking(model) }, DeltaState), "hi"],
  ["createAgent with a tool call in each turn", agents.createAgent({ model, tools: cast().tools }), "call:quick"],
])(
  "with %s, ten times the turns take at most twelve times the space",
  { timeout: few * 20_000 },
  async ([, graph, opening], { annotate }) => {
    const short = await bytesAfter(graph, opening, few);
    const long = await bytesAfter(graph, opening, few * 10);
    await annotate(`${short} bytes for ${few} turns, and ${long} for ${few * 10}`);
    expect(long / short).toBeLessThanOrEqual(12);
  },
);
