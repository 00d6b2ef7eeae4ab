import { expect, test } from "vitest";
import { connect } from "../../support/client.ts";
import { reloaded } from "../../support/controls.ts";
import { SECRET, STORIES, storyLines } from "../../support/middleware.ts";
import { threadOf } from "../../support/pods.ts";
import { wire } from "../../support/turns.ts";

test.each(STORIES)("live, on replay and after a reload, a client sees what is meant: %s", async (_, story) => {
  // A story that streams goes on only when its client has the first token, so holding it would never end.
  const streamed = () => story.streams && thread.event("text.delta", undefined, ({ text }) => text === "Do");
  const thread = await threadOf(await story.make(streamed));
  expect((await thread.turn("hi")).type).toBe(story.fails ? "run.failed" : "run.completed");
  const replayed = await (await connect(thread.url)).follow(thread.id, { after_seq: 0 });
  for (const each of [thread, replayed, await reloaded(thread)]) {
    expect(storyLines(each.view.messages)).toEqual(story.lines);
    expect(wire(each)).not.toMatch(SECRET);
  }
});
