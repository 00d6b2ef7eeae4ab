import { AIMessage } from "@langchain/core/messages";
import { interrupt } from "@langchain/langgraph";
import { expect, test } from "vitest";
import * as z from "zod";
import { graph as research } from "../../examples/research/graph.ts";
import { chain } from "../support/graphs.ts";
import { inChromium } from "./setups.ts";
import { payer } from "./support.ts";

const BOOKING = z.object({
  seats: z
    .int()
    .min(1)
    .describe("How many of you there are")
    .refine((seats) => seats !== 13, "Not 13."),
  cabin: z.enum(["economy", "business"]),
  names: z.array(z.string()).optional(),
  ...Object.fromEntries(Array.from({ length: 12 }, (_, at) => [`wish_${at}`, z.string().optional()])),
});

/** Asks with `interrupt`, and says what it was answered. */
const asker = (value, responseSchema?) =>
  chain({ ask: () => ({ messages: [new AIMessage(JSON.stringify(interrupt(value, { responseSchema })))] }) });

const booking = asker("Who flies?", BOOKING);

inChromium(({ start }) => {
  async function asked(graph, text = "128") {
    const ui = await start({ graph });
    await ui.say(text);
    await ui.status("Live · Waiting for your answer");
    return ui;
  }

  test("an edit that is being typed, or a rejection that was sent, is told when it loses to another tab", async () => {
    const ui = await asked(payer("batched"));
    const other = await ui.otherTab();
    await ui.inPanel("Edit").click();
    await ui.page.locator(".editor textarea").fill('{"amount": 5}');
    await other.inPanel("Approve").click();
    await ui.sees("Your answer was not used");
    await ui.shows("128", "paid 128");
    await other.reads(".notice");
    await ui.button("Dismiss").click();

    await ui.say("7");
    await ui.inPanel("Reject").click();
    await ui.button("Go offline").click();
    await ui.inPanel("Reject").click();
    await other.inPanel("Approve").click();
    await other.sees("paid 7");
    await ui.button("Go online").click();
    await ui.sees("Your answer was not used");
  });

  test("an edit that the tool would refuse leaves the approval open, and the card shows what ran", async () => {
    const ui = await asked(payer("batched"));
    await ui.inPanel("Edit").click();
    await ui.rewrite('{"amount": "50"}');
    await ui.reads(".approval-panel .problem", "“amount” is wrong: expected number, received string.");
    await ui.page.locator(".editor textarea").fill('{"amount": 50}');
    await ui.inPanel("Run with these").click();
    await ui.shows("128", "paid 50");
    await ui.reads(".tool .gist", "amount: 50");
  });

  test.each(["batched", "per_call"])(
    "a review shows its description, and a rejected call its reason: %s",
    async (mode) => {
      const ui = await asked(
        payer(mode, { allowedDecisions: ["approve", "reject"], description: "Over £100 needs a manager." }),
      );
      await ui.reads(".approval-panel p", "Over £100 needs a manager.");
      await ui.inPanel("Reject").click();
      await ui.rewrite("too much");
      await ui.reads(".tool .gist", "Rejected: too much");
      await ui.page.reload();
      await ui.reads(".tool .gist", "Rejected: too much");
    },
  );

  test("an answer with a schema is a form, which says what is wrong and keeps what was filled in", async () => {
    const ui = await asked(booking, "book");
    const seats = ui.page.getByLabel("seats");
    await ui.sees("How many of you there are");
    const { y, height } = await ui.inPanel("Answer").boundingBox();
    const dock = await ui.page.locator(".waiting").boundingBox();
    expect(y + height).toBeLessThanOrEqual(dock.y + dock.height);

    await seats.fill("13");
    await ui.inPanel("Answer").click();
    await ui.reads(".field .problem", "This is needed.");
    await ui.page.getByLabel("cabin").selectOption("business");
    await ui.inPanel("Add to names").click();
    await ui.page.getByRole("textbox", { name: "names 1" }).fill("Ann");
    await ui.inPanel("Answer").click();
    await ui.reads(".approval-panel .problem", "The answer was not accepted. Not 13.");
    await ui.page.reload();
    await ui.reads(".approval-panel .problem", "The answer was not accepted. Not 13.");
    await ui.reads(".approval summary b", "Not accepted");

    await ui.inPanel("JSON").click();
    const json = ui.page.getByRole("textbox", { name: "Answer" });
    const filled = { seats: 13, cabin: "business", names: ["Ann"] };
    expect(JSON.parse(await json.inputValue())).toEqual(filled);
    await json.fill(JSON.stringify({ ...filled, seats: 2 }));
    await ui.inPanel("JSON").click();
    expect(await seats.inputValue()).toBe("2");
    await ui.inPanel("Answer").click();
    await ui.shows("book", JSON.stringify({ ...filled, seats: 2 }));
  });

  test("a choice is never made for the user, and fields can be left out, be none or take one of several forms", async () => {
    const schema = z.object({
      verdict: z.union([z.literal("approve"), z.literal("reject")]),
      note: z.string().nullable(),
      limit: z.int().optional(),
      pay: z.discriminatedUnion("by", [
        z.object({ by: z.literal("card"), pin: z.int() }),
        z.object({ by: z.literal("cash") }),
      ]),
    });
    const ui = await asked(asker("Well?", schema), "go");
    await ui.inPanel("Answer").click();
    await ui.reads(".field .problem", "This is needed.", "This is needed.");
    await ui.page.getByLabel("verdict").selectOption("reject");
    await ui.page.getByRole("combobox", { name: "pay" }).selectOption("card");
    await ui.page.getByLabel("pin").fill("1.5");
    await ui.reads(".field .problem", "Enter a whole number.");
    await ui.page.getByLabel("pin").fill("15");
    await ui.inPanel("Answer").click();
    await ui.shows("go", JSON.stringify({ verdict: "reject", note: null, pay: { by: "card", pin: 15 } }));
  });

  test("Python's review is drawn, an edit changes only what was typed, and a response takes the result's place", async () => {
    const args = { to: "ann", body: "Dear Ann,\n\n  see you" };
    const args_schema = z.toJSONSchema(z.object({ to: z.string(), body: z.string(), urgent: z.boolean().optional() }));
    const request = {
      action_requests: [
        { name: "mail", args },
        { name: "ask", args: {} },
      ],
      review_configs: [
        { action_name: "mail", allowed_decisions: ["approve", "edit"], args_schema },
        { action_name: "ask", allowed_decisions: ["respond"] },
      ],
    };
    const ui = await asked(asker(request), "go");
    await ui.inPanel("Edit").click();
    await ui.page.getByLabel("body").press("Control+End");
    await ui.page.keyboard.type(" soon\nBob");
    await ui.inPanel("Run with these").click();
    await ui.reads(".approval-panel .buttons button", "Respond");
    await ui.inPanel("Respond").click();
    await ui.rewrite("Tuesday");
    await ui.reads(".approval summary b", "Edited, Answered");
    const thread = await (await ui.program()).follow(ui.threadId());
    expect(thread.view.messages[1].answer.decisions).toEqual([
      { type: "edit", edited_action: { name: "mail", args: { ...args, body: `${args.body} soon\nBob` } } },
      { type: "respond", message: "Tuesday" },
    ]);
  });

  test("what is typed in an approval outlasts a reload, another thread and an expired token, but not the approval", async () => {
    const ui = await start({ graph: payer("batched"), question: asker("Why?") });
    const typed = ui.page.locator(".approval-panel textarea");
    await ui.say("1 2");
    await ui.inPanel("Edit").click();
    await typed.fill('{"amount": 10}');
    await ui.page.reload();
    await ui.inPanel("Run with these").click();
    await ui.inPanel("Reject").click();
    await typed.fill("too much");
    const review = ui.threadId();

    const other = await (await ui.program()).create("question");
    await other.say("go");
    await ui.visit(other.id);
    await ui.page.getByRole("textbox", { name: "Answer" }).fill("a note");
    await ui.expire();
    await ui.inPanel("Answer").click();
    await ui.shows("go", '"a note"');
    await ui.visit(review);
    await ui.inPanel("Reject").click();
    await ui.shows("1 2", "paid 10, too much");
    await expect
      .poll(() => ui.page.evaluate(() => JSON.stringify([localStorage, sessionStorage])))
      .not.toMatch(/too much|a note/);
  });

  test("a schema that the form cannot follow leaves the page standing, and is answered as JSON", async () => {
    const responseSchema = { type: "object", properties: { who: { $ref: "#/components/schemas/Person" } } };
    const ui = await asked(asker("Who flies?", responseSchema), "book");
    await ui.page.getByRole("textbox", { name: "Answer" }).fill('{"who": "Ann"}');
    await ui.inPanel("Answer").click();
    await ui.shows("book", '{"who":"Ann"}');
  });

  test("a command that waits is not hidden by a long form", async () => {
    const ui = await asked(booking, "book");
    await ui.sees("How many of you there are");
    await ui.button("Go offline").click();
    await ui.button("Stop").click();
    await ui.inSight(ui.button("Withdraw"));
  });

  test("where Yes would answer true, so does typing it", async () => {
    const ui = await asked(
      chain({ ask: () => ({ messages: [new AIMessage(typeof interrupt("Answer true"))] }) }),
      "go",
    );
    await ui.page.getByRole("textbox", { name: "Answer" }).fill("true");
    await ui.inPanel("Answer").click();
    await ui.shows("go", "boolean");
  });

  test("the research example publishes on the word that it asks for", async () => {
    const ui = await asked(research, "Why?");
    await ui.sees("Say yes");
    await ui.page.getByRole("textbox", { name: "Answer" }).fill("yes");
    await ui.inPanel("Answer").click();
    await expect.poll(async () => (await ui.texts(".markdown")).at(-1)).toBe("Published.");
  });
});
