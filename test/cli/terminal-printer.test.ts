import { expect, test } from "vitest";
import { Printer } from "../../src/cli/terminal/printer.ts";

/** What is printed as the thread's only message goes through these states. */
function printed(...states) {
  let text = "";
  const printer = new Printer((piece) => (text += piece));
  for (const message of states)
    printer.show({ status: "live", view: { messages: [{ id: "m", ...message }], values: {}, queue: [], run: null } });
  return text.trim().split("\n");
}

const answer = (text, fields) => ({ kind: "text", channel: "answer", status: "complete", text, ...fields });

test("an answer that the graph replaces is printed anew, and each source once", () => {
  const citations = [0, 5].map((start) => ({ title: "Ferries", url: "https://example.com/", start }));
  expect(
    printed(answer("A draft"), answer("The final text", { citations }), answer("The final text", { citations })),
  ).toEqual([
    "A draft",
    "The agent has replaced that answer:",
    "The final text",
    "Source: Ferries https://example.com/",
  ]);
});

test("a scheduled message and a model's file say what they are", () => {
  expect(printed({ kind: "user", text: "Report", origin: "schedule" })).toEqual(["> (scheduled) Report"]);
  expect(printed({ kind: "file", media_type: "image/png", bytes: 9, attachment_id: "a1" })).toEqual([
    "[file] image/png, 9 bytes, attachment a1",
  ]);
});
