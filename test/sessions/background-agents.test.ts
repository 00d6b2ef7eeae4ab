import { createDeepAgent } from "deepagents";
import { expect, test } from "vitest";
import { gate, never, ScriptedModel, toolCalls } from "../support/graphs.ts";
import { startGateway } from "../support/pods.ts";
import { connectAs, withAuth } from "../support/tokens.ts";

/** A parent that calls the tool which the user names, and a researcher that works until it is let go. Both are closed. */
async function team(spec) {
  const [finish, results] = [gate(), []];
  const researcher = new ScriptedModel(async function* (messages) {
    const { text } = messages.at(-1);
    yield "Found: ";
    await (text === "for ever" ? never : finish.opened);
    yield text;
  });
  const taskId = () => /taskId: (\S+)/.exec(results[0])[1];
  const lead = new ScriptedModel(function* (messages) {
    const { type, text } = messages.at(-1);
    const [verb, ...rest] = text.split(" ");
    if (type === "tool") results.push(text);
    if (type === "tool" || text.includes("<task-notification>")) return yield "Noted.";
    const words = rest.join(" ");
    const args =
      verb === "start" ? { agentName: "researcher", description: words } : { taskId: taskId(), message: words };
    yield toolCalls({ name: `${verb}_async_task`, args });
  });
  const subagents = [{ name: "researcher", description: "Looks things up.", graphId: "researcher", ...spec }];
  const graphs = {
    lead: createDeepAgent({ model: lead, subagents }),
    researcher: createDeepAgent({ model: researcher }),
  };
  const { url } = await startGateway(graphs, withAuth);
  const ann = await connectAs(url, "ann");
  const parent = await ann.create("lead");
  const ask = async (text) => {
    expect((await parent.turn(text)).type).toBe("run.completed");
    return results.at(-1);
  };
  return { url, parent, ask, finish, taskId, child: () => ann.follow(taskId(), { after_seq: 0 }) };
}

test("a background sub-agent is started, checked, updated and finished, in a thread that only its user can open", async () => {
  const { url, ask, finish, child, taskId } = await team();
  expect(await ask("start for ever")).toMatch(/^Launched/);
  const thread = await child();
  await thread.event("text.delta");
  expect(JSON.parse(await ask("check"))).toMatchObject({ status: "running" });

  expect(await ask("update trains")).not.toContain("Failed");
  finish.open();
  await thread.event("run.completed");
  expect(JSON.parse(await ask("check"))).toMatchObject({ status: "success", result: "Found: trains" });

  expect(thread.lines).toEqual([
    "user: for ever",
    "answer (partial): Found: ",
    "user: trains",
    "answer: Found: trains",
  ]);
  const stranger = await connectAs(url, "bob");
  expect((await stranger.refused({ type: "history", thread_id: taskId() })).code).toBe("not_found");
});

test("as a fork it is given its parent's history, of which its thread shows only the user's words", async () => {
  const { ask, finish, child } = await team({ mode: "fork" });
  finish.open();
  expect(await ask("start trains")).toMatch(/^Launched/);
  const thread = await child();
  await thread.event("run.completed");

  expect(thread.lines[0]).toBe("user: start trains");
  expect(thread.lines.filter((line) => !line.startsWith("user: "))).toEqual([expect.stringMatching(/^answer: Found/)]);
});

test("it can be cancelled", async () => {
  const { ask, child } = await team();
  await ask("start for ever");
  const thread = await child();
  await thread.event("text.delta");

  expect(await ask("cancel")).toMatch(/^Cancelled/);
  expect((await thread.event("run.cancelled")).payload).toMatchObject({ reason: "stop", by: "ann" });
});

test("it wakes its parent, with a message that does not pass for the user's own", async () => {
  const { parent, ask, finish } = await team({ notifyParent: true });
  await ask("start ferries");
  finish.open();

  const { run_id } = await parent.event("run.queued", undefined, ({ origin }) => origin === "run");
  expect((await parent.ended(run_id)).type).toBe("run.completed");
  const [woken, answer] = parent.view.messages.filter((message) => message.run_id === run_id);
  expect(woken).toMatchObject({ origin: "run", text: expect.stringContaining("Found: ferries") });
  expect(answer.text).toBe("Noted.");
});
