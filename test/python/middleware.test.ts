import { expect, test } from "vitest";
import { connect } from "../support/client.ts";
import { answer, completes, hanging, reloaded, stop } from "../support/controls.ts";
import { SECRET, storyLines } from "../support/middleware.ts";
import { startProvider } from "../support/servers/providers.ts";
import {
  anthropicCiting,
  CITING,
  geminiCiting,
  geminiPicture,
  openAICiting,
  openAIPicture,
  PAGE,
} from "../support/servers/sources.ts";
import { wire } from "../support/turns.ts";
import { sharedPod } from "./support.ts";

const pod = sharedPod("middleware");

const REDACTED = "Write to [REDACTED_EMAIL].";
const DONE = ["find: Found.", "answer: Done."];

test.each(
  Object.entries({
    pii_answers: [`answer: ${REDACTED}`],
    pii_nested: [`answer: ${REDACTED}`],
    pii_blocks: [],
    pii_results: ["find: Ask [REDACTED_EMAIL].", "answer: Done."],
    pii_subagent: [`task: ${REDACTED}`, `answer: ${REDACTED}`, "answer: Done."],
    moderation_ends: ["answer: Flagged."],
    moderation_replaces: ["answer: Flagged."],
    moderation_results: ["find", "answer: Flagged."],
    summarising: DONE,
    deep_summarising: DONE,
    context_editing: DONE,
    emulating: ["find: Emulated.", "answer: Done."],
    tool_retry: ["find failed", "answer: Done."],
    model_retry: ["answer: The agent could not get an answer from its model."],
    fallback: ["answer: Done."],
    call_limit: ["find: Found.", expect.stringMatching(/^answer: Model call limits exceeded/)],
    wrapped_tool: ["find: key=***", "answer: Done."],
    judged: DONE,
    edited: ["answer: Final."],
    removed: [],
    held: ["answer: Final."],
    pushing: ["answer: One moment.", "answer: Done."],
    routed: ["answer: Done."],
  }),
)("live, on replay and after a reload, a client sees what is meant: %s", async (graph, lines) => {
  const thread = await pod.threadOf(graph);
  expect((await thread.turn("hi")).type).toBe(graph === "pii_blocks" ? "run.failed" : "run.completed");
  const replayed = await (await connect(thread.url)).follow(thread.id, { after_seq: 0 });
  for (const each of [thread, replayed, await reloaded(thread)]) {
    expect(storyLines(each.view.messages)).toEqual(lines);
    expect(wire(each)).not.toMatch(SECRET);
  }
});

test("an agent that only redacts its input still streams", async () => {
  const thread = await pod.threadOf("pii_input");
  const run = await thread.say("hi");
  await hanging(thread, run);
  await stop(thread, run);
  expect((await thread.ended(run)).payload.usage).toMatchObject({ output_tokens: 2, estimated: true });
});

test.each([
  [{ message: "Too dear." }, { reason: "Too dear." }],
  [{}, {}],
])("a call that is rejected with %j says so", async (said, rejected) => {
  const thread = await pod.threadOf("reviewed");
  const [approval] = await thread.paused(await thread.say("hi"));
  await answer(thread, approval, { decisions: [{ type: "reject", ...said }] });
  await completes(thread, approval.run_id);
  expect(thread.view.messages.find(({ kind }) => kind === "tool").rejected).toEqual(rejected);
});

async function answeredBy(provider, events) {
  const thread = await pod.threadOf("provider");
  const run = await thread.say(`${provider} ${(await startProvider(() => events)).url}`);
  expect(await thread.ended(run)).toMatchObject({ type: "run.completed", payload: { usage: { output_tokens: 5 } } });
  expect(wire(thread)).not.toMatch(SECRET);
  return thread.view.messages;
}

test.each([
  ["openAI", openAICiting],
  ["anthropic", anthropicCiting],
  ["gemini", geminiCiting],
])("the real client of %s cites a page at the words that it supports", async (provider, events) => {
  const { text, citations } = (await answeredBy(provider, events())).at(-1);
  expect(citations).toMatchObject([PAGE]);
  expect(text.slice(citations[0].start, citations[0].end)).toBe(CITING.cited);
});

test.each([
  ["openAI", openAIPicture],
  ["gemini", geminiPicture],
])("a picture from the real client of %s is an attachment", async (provider, events) => {
  expect((await answeredBy(provider, events())).at(-1)).toMatchObject({
    kind: "file",
    media_type: "image/png",
    bytes: 70,
  });
});
