import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { interrupt } from "@langchain/langgraph";
import { createAgent, humanInTheLoopMiddleware } from "langchain";
import { describe, expect, onTestFinished, test } from "vitest";
import { cast, saying } from "../../support/agents.ts";
import { connect } from "../../support/client.ts";
import { answer, completes } from "../../support/controls.ts";
import { deployable } from "../../support/deploys.ts";
import { chain } from "../../support/graphs.ts";
import { HAS } from "../../support/langgraph.ts";
import { startPod } from "../../support/pods.ts";
import { scratchFolder } from "../../support/programs.ts";

/** A graph that asks these questions in one node, and notes each time that the node starts and what it then does. */
function sender(done, ...questions) {
  return chain({
    send() {
      done.push("start");
      const answers = questions.map((question) => `${question} ${interrupt(question)}`);
      done.push(answers.join(", ") || "nothing asked");
      return saying("Sent.")();
    },
  });
}

async function paused(graph, text = "go") {
  const thread = await deployable(graph);
  const run = await thread.say(text);
  return { thread, run, approval: (await thread.paused(run))[0] };
}

describe.each([
  ["the root", (graph) => graph],
  ["a subgraph", (graph) => chain({ inner: graph })],
])("an answer to a node of %s", (_, place) => {
  test("is used at once by the code that asked, also on another pod", async () => {
    const done = [];
    const { thread, run, approval } = await paused(place(sender(done, "Send a draft?")));
    await thread.deploy();
    await answer(thread, approval, "yes");
    await completes(thread, run);
    expect(done).toEqual(["start", "start", "Send a draft? yes"]);
  });

  test("is used after a deploy that asks the same question", async () => {
    const done = [];
    const { thread, run, approval } = await paused(place(sender([], "Send a draft?")));
    await thread.deploy(place(sender(done, "Send a draft?")));
    await answer(thread, approval, "yes");
    await completes(thread, run);
    expect(done).toEqual(["start", "start", "Send a draft? yes"]);
    expect(thread.lines).toEqual(["user: go", "approval answered", "answer: Sent."]);
  });

  test("is not used for another question, which the user is asked", async () => {
    const done = [];
    const { thread, run, approval } = await paused(place(sender([], "Who?", "Send a draft?")));
    await answer(thread, approval, "Ann");
    const [draft] = await thread.paused(run, 2);
    await thread.deploy(place(sender(done, "Who?", "Send it to everyone?")));
    await answer(thread, draft, "yes");

    const [everyone] = await thread.paused(run, 3);
    expect([everyone.value, done]).toEqual(["Send it to everyone?", ["start"]]);
    await answer(thread, everyone, "no");
    await completes(thread, run);
    expect(done.at(-1)).toBe("Who? Ann, Send it to everyone? no");
  });

  test("is not needed by a node that no longer asks, which runs once", async () => {
    const done = [];
    const { thread, run, approval } = await paused(place(sender([], "Send a draft?")));
    await thread.deploy(place(sender(done)));
    await answer(thread, approval, "yes");
    await completes(thread, run);
    expect(done).toEqual(["start", "nothing asked"]);
  });
});

describe("a rejected call is not asked about again", () => {
  const REJECT = { type: "reject", message: "Too much." };
  const reviewed = ({ model, tools }, options) =>
    createAgent({ model, tools, middleware: [humanInTheLoopMiddleware(options)] });

  async function rejectedBefore(options, text = "call:pay") {
    const parts = cast();
    const { thread, run, approval } = await paused(reviewed(parts, { interruptOn: { pay: true } }), text);
    await thread.deploy(reviewed(parts, options));
    await answer(thread, approval, { decisions: [REJECT] });
    return { ...parts, thread, run };
  }

  test.for([{ descriptionPrefix: "Check this payment" }, ...(HAS.richReviews ? [{ interruptMode: "per_call" }] : [])])(
    "where a deploy asks in other words: %o",
    async (change) => {
      const { thread, run, ran, prompts } = await rejectedBefore({ interruptOn: { pay: true }, ...change });
      await completes(thread, run);
      expect([ran, prompts.at(-1).at(-1)]).toEqual([[], "tool: Too much."]);
      expect(thread.view.messages.filter(({ kind }) => kind === "approval")).toHaveLength(1);
    },
  );

  test("where a deploy asks about its neighbour too", async () => {
    const { thread, run, ran } = await rejectedBefore({ interruptOn: { pay: true, quick: true } }, "call:pay+quick");
    const [again] = await thread.paused(run, 2);
    expect(again.value.actionRequests.map(({ name }) => name)).toEqual(["quick"]);
    await answer(thread, again, { decisions: [{ type: "approve" }] });
    await completes(thread, run);
    expect(ran).toEqual(HAS.richReviews ? ["quick"] : []);
    expect(thread.view.messages[1]).toMatchObject({ name: "pay", status: "error" });
  });
});

test("a deploy is known by a change to any file that the project loads", async () => {
  const { path: folder, remove } = scratchFolder();
  onTestFinished(remove);
  const langgraph = dirname(createRequire(import.meta.url).resolve("@langchain/langgraph/package.json"));
  mkdirSync(join(folder, "node_modules"));
  symlinkSync(dirname(langgraph), join(folder, "node_modules/@langchain"));
  const write = (name, text) => writeFileSync(join(folder, name), text);
  write("langgraph.json", '{"graphs": {"graph": "./graph.mjs:graph"}}');
  write(
    "graph.mjs",
    `import { interrupt, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
     import { QUESTION } from "./words.mjs";
     // Like a draft that a model writes, the question is another each time that the node runs.
     const ask = () => ({ messages: [{ role: "assistant", content: interrupt(QUESTION + Math.random()) }] });
     export const graph = new StateGraph(MessagesAnnotation).addNode("ask", ask).addEdge(START, "ask").compile();`,
  );
  let pod;
  async function deploy(question) {
    write("words.mjs", `export const QUESTION = "${question}";`);
    await pod?.kill();
    pod = await startPod(["--config", join(folder, "langgraph.json")]);
    return connect(pod.url);
  }

  const first = await deploy("Send a draft?");
  const pauses = [];
  for (const thread of [await first.create("graph"), await first.create("graph")])
    pauses.push({ id: thread.id, approval: (await thread.paused(await thread.say("go")))[0] });
  async function answered(client, { id, approval }) {
    const thread = await client.follow(id, { after_seq: 0 });
    await answer(thread, approval, "yes");
    return thread;
  }

  await completes(await answered(await deploy("Send a draft?"), pauses[0]), pauses[0].approval.run_id);
  const changed = await answered(await deploy("Send it to everyone?"), pauses[1]);
  expect((await changed.paused(pauses[1].approval.run_id, 2))[0].value).toMatch(/^Send it to everyone/);
});
