import { AIMessage } from "@langchain/core/messages";
import { interrupt, MessagesValue, START, StateGraph, StateSchema } from "@langchain/langgraph";
import { expect, test } from "vitest";
import * as z from "zod";
import { held } from "../client/support.ts";
import { chain, gate } from "../support/graphs.ts";
import { inChromium } from "./setups.ts";

const Trip = new StateSchema({
  messages: MessagesValue,
  city: z.string().describe("Where to go"),
  nights: z.int().min(1).default(2),
  budget: z.string().default("SECRET budget"),
});

function trips(hold = Promise.resolve()) {
  return chain(
    {
      recall: async ({ city }, { store }) => (
        await store.put(["trips", "ann"], "last", { city, note: "SECRET note" }),
        {}
      ),
      book: async ({ city, nights, messages }) => {
        await hold;
        return { messages: [new AIMessage(`${nights} nights in ${city}. ${messages.at(-1)?.text ?? ""}`)] };
      },
    },
    Trip,
  );
}

inChromium(({ start }) => {
  test("a graph that takes no messages is given a form, drawn from its schema", async () => {
    const input = z.object({ city: z.string().describe("Where to go"), nights: z.int().min(1) });
    const graph = new StateGraph({ state: input.extend({ plan: z.string().optional() }), input })
      .addNode("write", ({ city, nights }) => ({ plan: `${nights} nights in ${city}` }))
      .addEdge(START, "write")
      .compile();
    const ui = await start({ trip: { graph, values: ["plan"] }, chat: held().graph });
    const choose = (name) => ui.page.locator(".graphs").getByText(name).click();
    await choose("trip");
    await ui.sees("Where to go");
    await ui.page.getByLabel("city").fill("北京");
    // What is filled in for one graph is neither lost nor handed to another.
    await choose("chat");
    await ui.page.getByPlaceholder("Message chat").waitFor();
    await choose("trip");
    await ui.page.getByLabel("nights").fill("0");
    await ui.button("Send").click();
    await ui.reads(".field .problem", "Enter 1 or more.");
    await ui.page.getByLabel("nights").fill("3");
    await ui.page.reload();
    await ui.page.getByLabel("city").press("Enter");
    await ui.reads(".value .gist", "3 nights in 北京");
    await ui.reads(".bubble dd", "北京", "3");
    expect(await ui.page.getByLabel("city").inputValue()).toBe("");
  });

  test("a closed graph offers the fields that its rules list, and its inspector shows nothing else", async () => {
    const ui = await start({
      graph: {
        graph: trips(),
        input: ["city"],
        values: ["nights"],
        nodes: { recall: { key: "step", label: "Working" } },
      },
    });
    await ui.box.fill("By train");
    await ui.button("Give the graph's other input").click();
    await ui.reads(".schema-form label", expect.stringMatching(/^city/));
    await ui.page.getByLabel("city").fill("Oban");
    await ui.button("Send").click();
    await ui.sees("2 nights in Oban. By train");
    await ui.button("Debug").click();
    for (const [tab, words] of [
      ["Timeline", "Nothing is recorded."],
      ["Graph", "keeps the graph's nodes private"],
      ["State", "rule says which fields clients see"],
      ["Memory", "keeps long-term memory private"],
    ]) {
      await ui.button(tab).click();
      await ui.sees(words);
      expect(await ui.page.locator("body").innerText()).not.toMatch(/SECRET|recall/);
    }
  });

  test("an input that is withdrawn goes back in the form and the box, and beside a newer one is shown as JSON", async () => {
    const ui = await start({ graph: { graph: trips(), input: ["city"] } });
    const city = ui.page.getByLabel("city");
    await ui.button("Give the graph's other input").click();
    await city.fill("Oban");
    await ui.button("Send").click();
    await ui.status("Live · Finished");
    await city.fill("Perth");
    await ui.box.fill("By train");
    await ui.button("Go offline").click();
    await ui.button("Send").click();
    await ui.button("Withdraw").click();
    await expect.poll(() => ui.box.inputValue()).toBe("By train");
    expect(await city.inputValue()).toBe("Perth");

    await ui.button("Send").click();
    await ui.reads(".outgoing .bubble > p", "By train");
    await city.fill("Wick");
    await ui.button("Withdraw").click();
    const json = ui.page.getByRole("textbox", { name: "Input", exact: true });
    expect(await json.inputValue()).toMatch(/Perth[^]*By train[^]*Wick/);
    await json.fill(JSON.stringify({ city: "Wick", messages: [{ role: "user", content: "By train" }] }));
    await ui.box.fill("Or by bus");
    await ui.button("Go online").click();
    await ui.button("Send").click();
    await ui.sees("2 nights in Wick. Or by bus");
    await ui.reads(".message .bubble > p", "By train", "Or by bus");
  });

  test("a box that is left unticked says no, and on a phone an approval is not hidden behind the form", async () => {
    const input = z.object({
      urgent: z.boolean().optional(),
      ...Object.fromEntries(Array.from({ length: 8 }, (_, at) => [`wish_${at}`, z.string().optional()])),
    });
    const graph = new StateGraph({ state: input.extend({ plan: z.string().optional() }), input })
      .addNode("write", ({ urgent }) => ({ plan: interrupt("Go ahead?") && `urgent: ${urgent}` }))
      .addEdge(START, "write")
      .compile();
    const ui = await start({ trip: { graph, values: ["plan"] } });
    await ui.page.setViewportSize({ width: 390, height: 664 });
    await ui.page.getByLabel("urgent").check();
    for (const results of [["urgent: true"], ["urgent: true", "urgent: false"]]) {
      await ui.button("Send").click();
      for (const part of [ui.page.getByText("Go ahead?"), ui.inPanel("Yes"), ui.button("Stop")]) await ui.inSight(part);
      await ui.inPanel("Yes").click();
      await ui.reads(".value .gist", ...results);
    }
  });

  test("an open graph is drawn with its running node marked, and shows its state and memory", async () => {
    const { open, opened } = gate();
    const ui = await start({ graph: { graph: trips(opened), open: true } });
    await ui.say("By train");
    await ui.button("Debug").click();
    await ui.button("Graph").click();
    const nodes = () =>
      ui.page.locator(".drawing .node").evaluateAll((all) => all.map((node) => node.getAttribute("aria-label")));
    await expect.poll(nodes).toEqual(expect.arrayContaining(["start", "recall, completed", "book, running"]));
    open();
    await expect.poll(nodes).toContain("book, completed");

    await ui.button("State").click();
    await expect.poll(() => ui.texts(".entry-value pre")).toEqual(expect.arrayContaining(["2", '"SECRET budget"']));
    await ui.button("Memory").click();
    // Memory has no owner, so with sign-in only a handler of the application's can open it.
    if (ui.signedIn) return ui.sees("keeps long-term memory private");
    await ui.reads(".namespace > summary", "trips / ann");
    await ui.reads(".entry-value .gist", expect.stringContaining("note: SECRET note"));
  });
});
