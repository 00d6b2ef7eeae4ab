import { MessagesValue, StateSchema } from "@langchain/langgraph";
import { expect, test } from "vitest";
import * as z from "zod";
import { asking, chain, gate, ScriptedModel } from "../support/graphs.ts";
import { inChromium } from "./setups.ts";

/** Says which files came with the last message. */
const model = new ScriptedModel((messages) => [
  `got ${
    messages
      .at(-1)
      .text.match(/(?<=Text of )\w+/g)
      ?.join() ?? "none"
  }`,
]);
const graph = chain({ chat: asking(model) });

const UPLOADS = /\/attachments\?/;

/** Holds the page's uploads until the function that it gives is called. */
async function slowLink({ page }) {
  const { open, opened } = gate();
  await page.route(UPLOADS, (route) => opened.then(() => route.continue()).catch(() => {}));
  return open;
}

inChromium(({ start }) => {
  test("an upload belongs to its message, whatever is done while it lasts", async () => {
    const ui = await start({ graph });
    const elsewhere = await (await ui.program()).create("graph", { title: "Elsewhere" });
    const arrive = await slowLink(ui);
    await ui.attach("photo.txt");
    await ui.say("first");
    await ui.page.getByRole("progressbar", { name: "Sending photo.txt" }).waitFor();
    const thread = ui.threadId();
    await ui.attach("regret.txt");
    await ui.say("second");
    await ui.visit(elsewhere.id);
    await ui.reads(".pending .entry > span", "Message: first", "Message: second");
    await ui.visit(thread);

    await ui.button("Withdraw").last().click();
    await ui.button("Remove regret.txt").click();
    await ui.say("third");
    await ui.attach("added.txt");
    await ui.box.fill("fourth");
    await ui.visit(elsewhere.id);
    arrive();
    await ui.reads(".pending");
    expect(ui.threadId()).toBe(elsewhere.id);
    await ui.visit(thread);
    await ui.shows("first", "got photo", "third", "got none");
    await ui.button("Send").click();
    await ui.shows("first", "got photo", "third", "got none", "fourth", "got added");
  });

  test("a first upload that fails is sent after its empty thread is deleted, and a reload in mid-upload is owned up to", async () => {
    const ui = await start({ graph });
    await ui.page.route(UPLOADS, (route) => route.fulfill({ status: 413 }), { times: 1 });
    await ui.attach("photo.txt");
    await ui.say("first");
    await ui.sees("Not sent.");
    await ui.button("Delete").click();
    await ui.page.getByRole("dialog").getByRole("button", { name: "Delete" }).click();
    await ui.sees("Start a thread");
    await ui.button("Put in the box").click();
    await ui.button("Send").click();
    await ui.shows("first", "got photo");

    await slowLink(ui);
    await ui.attach("lost.txt");
    await ui.say("second");
    await ui.page.getByRole("progressbar").waitFor();
    await ui.page.reload();
    await ui.reads(
      ".outgoing .actions > *",
      "Not sent. Its files had not been sent when this page loaded.",
      "Put in the box",
      "Discard",
    );
    await ui.button("Put in the box").click();
    await ui.sees("Attach them again.");
    expect(await ui.box.inputValue()).toBe("second");
  });

  test("files go with the form's input, and those of a refused message go back in the box after a reload", async () => {
    const { open, opened } = gate();
    const State = new StateSchema({ messages: MessagesValue, city: z.string().optional() });
    const slow = chain({ wait: () => opened.then(() => ({})), chat: asking(model) }, State);
    const ui = await start({ graph: { graph: slow, input: ["city"] } }, { gateway: { limits: { queue_length: 1 } } });
    await ui.attach("map.txt");
    await ui.box.fill("first");
    await ui.button("Give the graph's other input").click();
    await ui.page.getByLabel("city").fill("Oban");
    await ui.button("Send").click();
    await ui.status("Live · Running");

    await ui.button("Give the graph's other input").click();
    await ui.say("fits");
    await ui.attach("notes.txt");
    await ui.say("refused");
    await ui.sees("The queue is full.");
    await ui.page.reload();
    await ui.button("Put in the box").click();
    open();
    await ui.reads(".markdown", "got map", "got none");
    await ui.button("Send").click();
    await ui.reads(".markdown", "got map", "got none", "got notes");
  });

  test("a file that the model refuses is marked as left out, and an edit can remove and add files", async () => {
    const fussy = new ScriptedModel(function* (messages) {
      if (JSON.stringify(messages.at(-1).content).includes("application/pdf"))
        throw Object.assign(new Error("Unsupported file type."), { status: 400 });
      yield* model.script(messages);
    });
    const ui = await start({ graph: chain({ chat: asking(fussy) }) });
    const pdf = { name: "terms.pdf", mimeType: "application/pdf", buffer: Buffer.from("%PDF-1.7\n\0\u00ff") };
    await ui.page.locator("input[type=file]").setInputFiles(pdf);
    await ui.say("Read this");
    await ui.status("Live · Failed");
    await ui.page.reload();
    await ui.reads(
      ".files .caution, .ending",
      "Left out: the model could not take this file.",
      expect.stringMatching(/^The model could not take a file\./),
    );

    await ui.button("Edit").click();
    await ui.button("Remove terms.pdf").click();
    await ui.attach("terms.txt");
    await ui.page.locator(".editor").getByRole("button", { name: "Send" }).click();
    await ui.shows("Read this", "got terms");
    await ui.reads(".files .caution, .files .file span", "terms.txt");
  });
});
