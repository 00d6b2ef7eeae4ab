// What Python projects do that JavaScript ones cannot, or do otherwise.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Client } from "@langchain/langgraph-sdk";
import { describe, expect, test } from "vitest";
import { connect } from "../support/client.ts";
import { answer, completes, fork, hanging, reloaded, showing, stop } from "../support/controls.ts";
import { answerTo, recalled, runsPython, sharedPod } from "./support.ts";

const shared = sharedPod("habits", { flags: ["--engines", "1"] });
const { threadOf, ran, reaches, release } = shared;
const langgraph = () => new Client({ apiUrl: `${shared.url}/langgraph`, apiKey: null });

describe("loading", () => {
  test.for(["relative import", "by module"])(
    "the graph %s loads, and uses the gateway's checkpointer",
    async (name) => {
      const thread = await threadOf(name);
      expect(await answerTo(thread, "one")).toBe("from the helper 1");
      await completes(thread, fork(thread, thread.view.messages[0], { text: "other" }));
      expect(await answerTo(thread, "two")).toBe("from the helper 3");
    },
  );

  test("a file that is named like a module of the standard library loads, and can import that module", async () => {
    expect(await answerTo(await threadOf("named like a library"), "hello")).toBe("Ada");
  });

  test("a factory's session lasts for the attempt, and is closed after a Stop too", async () => {
    const thread = await threadOf("session");
    const session = () => readFileSync(shared.fileOf(thread, "session"), "utf8");
    const run = await thread.say("hang");
    await hanging(thread, run);
    expect(session()).toBe("open");
    await stop(thread, run);
    await expect.poll(session).toBe("closed");
  });
});

describe("a node", () => {
  test("that prints or logs is in the gateway's log", async () => {
    const thread = await threadOf("node");
    expect(await answerTo(thread, "prints")).toBe("done");
    await shared.pod.prints(/printed by the node\nwritten to descriptor 1\nprinted by a program/);
    const [line] = await shared.pod.prints(/^.*logged by the node.*$/m);
    expect(JSON.parse(line)).toMatchObject({ level: 40, thread_id: thread.id, node: "prints", logger: "shop" });
  });

  test("that is async can call a tool, a subgraph and the store without awaiting them", async () => {
    expect(await answerTo(await threadOf("node"), "blocks")).toBe("quick now, re: inside, {'found': True}");
  });

  test("gets bytes back from long-term memory, which refuses what it would lose", async () => {
    expect(await answerTo(await threadOf("node"), "keeps")).toMatch(
      /^\{'data': \[b'\\xff'\]\} .*cannot hold this value/,
    );
  });

  test.for(["exits", "aexits"])("that %s fails its own run, and no other", async (node) => {
    const [thread, other] = [await threadOf("node"), await threadOf("node")];
    const run = await other.say("hangs");
    await hanging(other, run);
    expect(await thread.turn(node)).toMatchObject({ type: "run.failed", payload: { code: "graph_error" } });
    await shared.pod.prints(new RegExp(`${thread.id}.*called sys.exit\\(3\\)`));
    await stop(other, run);
    expect(other.events.filter(({ type }) => type === "node.started")).toHaveLength(1);
  });

  test("that is not async, and goes on after a Stop, starts no tool and writes nothing", async () => {
    const thread = await threadOf("node");
    const run = await thread.say("late");
    await reaches(thread, "node");
    await stop(thread, run);
    release(thread);
    await reaches(thread, "over");
    expect(ran(thread)).toEqual(["node", "over"]);
    expect(await recalled(thread)).toEqual(["human: late"]);
  });

  test("that is not async waits side by side with forty-nine others", async () => {
    const threads = await Promise.all(Array.from({ length: 50 }, () => threadOf("node")));
    expect(await Promise.all(threads.map((thread) => answerTo(thread, "meets")))).toEqual(Array(50).fill("met"));
  });

  test("can write progress, push a message, and return messages as pairs and dicts", async () => {
    const thread = await threadOf("node");
    await completes(thread, thread.say("pushes"));
    const answers = ["pushed", "as a pair", "as a dict"].map((text) => `answer: ${text}`);
    expect(thread.lines).toEqual(["user: pushes", "custom progress", ...answers]);
  });

  test("shows the answer of a model that is tagged nostream only by returning it", async () => {
    const thread = await threadOf("node");
    await completes(thread, thread.say("quiet"));
    expect(thread.lines).toEqual(["user: quiet", "answer: re: the report"]);
    expect(JSON.stringify(thread.events)).not.toContain("draft");
  });

  test("whose result comes from LangGraph's cache is shown too", async () => {
    const threads = [await threadOf("node"), await threadOf("node")];
    for (const thread of threads) expect(await answerTo(thread, "costly")).toBe("worked out");
    expect(threads.map(ran)).toEqual([["costly"], []]);
  });
});

describe("state", () => {
  test("has one spelling on every interface, and the graph gets back what it stored", async () => {
    const thread = await threadOf("odd");
    await completes(thread, thread.say("spelled"));
    const kept = {
      nan: "NaN",
      decimal: "0.10",
      path: "/a/b",
      duration: "PT1M30S",
      time: "2026-01-02T00:00:00+00:00",
      bytes: "/wA=",
      set: [2, 10],
      large: "9007199254740993",
      pairs: { "[1,2]": "a" },
      array: [1, 2],
    };
    expect(thread.view.values).toEqual({ kept });
    expect((await langgraph().threads.getState(thread.id)).values.kept).toEqual(kept);
    expect(await answerTo(thread, "same?")).toBe("True");
  });

  test.for(["huge", "scalar"])(
    "that cannot be stored (%s) fails the run by name, and the thread goes on",
    async (it) => {
      const thread = await threadOf("odd");
      await completes(thread, thread.say("spelled"));
      expect((await thread.turn(it)).payload.message).toMatch(
        /^The field "kept" holds something that LangGraph cannot/,
      );
      expect((await langgraph().threads.getState(thread.id)).next).toEqual([]);
      expect(await answerTo(thread, "same?")).toBe("True");
    },
  );

  test("in a transcript channel behaves as a list of messages", async () => {
    const thread = await threadOf("transcript");
    await completes(thread, thread.say("call:quick"));
    const run = await thread.say("hang");
    await hanging(thread, run);
    await stop(thread, run);
    const turn = ["human: call:quick", "ai: [quick]", "tool: quick né 🙂", "ai: re: call:quick"];
    expect(await recalled(thread)).toEqual([...turn, "human: hang", expect.stringMatching(/^ai: so far/)]);
  });

  test("of a subgraph that keeps its own lasts between turns", async () => {
    const thread = await threadOf("lasting");
    expect([await answerTo(thread, "one"), await answerTo(thread, "two")]).toEqual(["1", "2"]);
  });

  test("of an entrypoint keeps a stopped turn", async () => {
    const thread = await threadOf("functional");
    expect(await answerTo(thread, "one")).toBe("re: one");
    const run = await thread.say("hang");
    await hanging(thread, run);
    await stop(thread, run);
    expect(await recalled(thread)).toEqual([
      "human: one",
      "ai: re: one",
      "human: hang",
      expect.stringMatching(/so far/),
    ]);
  });
});

describe("approvals", () => {
  test.for([
    [{ type: "approve" }, ["quick"], "tool: quick né 🙂"],
    [{ type: "edit", edited_action: { name: "quick", args: { note: "new" } } }, ["quick"], /"note": "new"/],
    [{ type: "reject", message: "No." }, [], /No\./],
    [{ type: "respond", message: "By hand." }, [], /By hand\./],
  ])("the middleware's decision %j counts", async ([decision, tools, result]) => {
    const thread = await threadOf("reviewed");
    const run = await thread.say("call:quick");
    await answer(thread, (await thread.paused(run))[0], { decisions: [decision] });
    await completes(thread, run);
    expect(ran(thread)).toEqual(tools);
    expect((await recalled(thread))[2]).toMatch(result);
  });

  test("an edit that the tool's schema refuses is refused at once", async () => {
    const thread = await threadOf("reviewed");
    const run_id = await thread.say("call:quick");
    const [{ id }] = await thread.paused(run_id);
    const decisions = [{ type: "edit", edited_action: { name: "quick", args: { note: 1 } } }];
    expect((await thread.refused("resume", { run_id, answers: { [id]: { decisions } } })).message).toContain("note");
  });

  test("a form has its schema, and gives the node its model", async () => {
    const thread = await threadOf("form");
    const run = await thread.say("hello");
    const [approval] = await thread.paused(run);
    expect(approval.response_schema).toMatchObject({ required: ["number"] });
    await answer(thread, approval, { number: 13 });
    expect((await thread.event("error", run)).payload).toMatchObject({ message: expect.stringContaining("unlucky") });
    await answer(thread, (await thread.paused(run, 2))[0], { number: 7 });
    await completes(thread, run);
    expect(thread.lines.at(-1)).toBe("answer: Address(number=7)");
  });

  test("a static interrupt pauses", async () => {
    const thread = await threadOf("breakpoint");
    const run = await thread.say("call:quick");
    const [approval] = await thread.paused(run);
    expect([approval.value, ran(thread)]).toEqual([{ before: ["tools"] }, []]);
    await answer(thread, approval, true);
    await completes(thread, run);
    expect(ran(thread)).toEqual(["quick"]);
  });

  test("a call that is not run again keeps its place, so each answer goes to its own question", async () => {
    const thread = await threadOf("payments");
    const run = await thread.say("call:first+second");
    for (const nth of [1, 2, 3]) {
      const [approval] = await thread.paused(run, nth);
      await answer(thread, approval, `<${approval.value}>`);
    }
    await completes(thread, run);
    expect(ran(thread)).toEqual(["first", "first"]);
    const results = ["tool: first got <first?>", "tool: second got <second?> and <second again?>"];
    expect((await recalled(thread)).slice(2, 4)).toEqual(results);
  });
});

describe("a deep agent", () => {
  test("shows its sub-agent and its files, and remembers a stopped turn", async () => {
    const thread = await threadOf("deep");
    await completes(thread, thread.say("delegate call:quick"));
    const task = thread.view.messages.find(({ name }) => name === "task");
    const inside = thread.view.messages.filter(({ parent_id }) => parent_id === task.id);
    expect(inside).toMatchObject([{ name: "quick", status: "ok" }, { text: "re: call:quick" }]);
    expect(Object.keys(thread.view.values.files)).toEqual(["/plan.md"]);

    const run = await thread.say("hang");
    await hanging(thread, run);
    await stop(thread, run);
    expect((await recalled(thread)).slice(5)).toEqual([
      "ai: reported re: call:quick",
      "human: hang",
      expect.stringMatching(/^ai: so far/),
    ]);
    expect((await reloaded(thread)).view).toEqual(thread.view);
  });

  test("takes a steer", async () => {
    const thread = await threadOf("deep");
    const run = await thread.say("call:slow");
    await reaches(thread, "slow");
    await thread.say("only 2026", { on_busy: "steer" });
    release(thread);
    await completes(thread, run);
    expect((await recalled(thread)).slice(2)).toEqual(["tool: slow result", "human: only 2026", "ai: re: only 2026"]);
  });
});

test("Python's own SDK runs a graph, streams it, and reads and changes its state", async () => {
  expect(await runsPython(join(import.meta.dirname, "sdk_client.py"), [`${shared.url}/langgraph`])).toBe("");
});

test("after kill -9 of the engine's process, no tool runs again, and state comes back with its types", async () => {
  const client = await connect(shared.url);
  const [paying, deep, typed] = await Promise.all(["payments", "deep", "typed"].map((name) => client.create(name)));
  const runs = [await paying.say("call:book+pay"), await deep.say("delegate call:quick+slow"), await typed.say("hi")];
  await showing(paying, "tool book ok");
  await showing(deep, "tool quick ok");
  await Promise.all([reaches(paying, "pay"), reaches(deep, "slow")]);
  const [approval] = await typed.paused(runs[2]);
  expect(approval.value).toEqual({ parcel: { orders: [{ size: "large" }] } });
  process.kill(Number(readFileSync(shared.fileOf(paying, "pid"), "utf8")), "SIGKILL");

  await completes(paying, runs[0]);
  expect(ran(paying).sort()).toEqual(["book", "pay"]);
  expect(paying.view.messages.find(({ name }) => name === "pay")).toMatchObject({ interrupted: true });
  expect((await recalled(paying)).slice(2, 4)).toEqual(["tool: booked", expect.stringMatching(/unknown|may/)]);
  await completes(deep, runs[1]);
  expect([ran(deep).sort(), deep.lines.at(-1)]).toEqual([["quick", "slow"], "answer: reported re: call:quick+slow"]);
  await answer(typed, approval, "yes");
  await completes(typed, runs[2]);
  expect(typed.lines.at(-1)).toBe("answer: Parcel(orders=[Order(size=<Size.LARGE: 'large'>)])");
  expect(shared.pod.printed.stdout + shared.pod.printed.stderr).not.toContain("unregistered");
});
