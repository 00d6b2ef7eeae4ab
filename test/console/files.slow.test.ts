import { createHash } from "node:crypto";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { expect, test } from "vitest";
import { asking, chain, ScriptedModel } from "../support/graphs.ts";
import { ROOT } from "../support/programs.ts";
import { inEachSetup } from "./setups.ts";

const picture = await readFile(join(ROOT, "docs/console.png"));
const PHOTO = { name: "屏幕 截图.png", mimeType: "image/png", buffer: picture };
const NOTES = { name: "notes.txt", mimeType: "text/plain", buffer: Buffer.from("Bring socks") };
const digestOf = (bytes) => createHash("sha1").update(bytes).digest("hex");

/** Says what it was given: each text, and each picture's digest. */
const model = new ScriptedModel((messages) => {
  const { content } = messages.at(-1);
  const seen = ({ text, image_url }) =>
    text?.match(/Bring socks/)?.[0] ?? text ?? digestOf(Buffer.from(image_url.url.split(",")[1], "base64"));
  return [typeof content === "string" ? content : content.map(seen).join(" + ")];
});
const graph = chain({ chat: asking(model) });

/** Pastes or drops a file, with the event that the browser would make. */
function hand(target, type, { name, mimeType, buffer }) {
  const dispatch = (element, given) => {
    const data = new DataTransfer();
    data.items.add(
      new File([Uint8Array.from(atob(given.base64), (byte) => byte.charCodeAt(0))], given.name, {
        type: given.mimeType,
      }),
    );
    const event = new Event(given.type, { bubbles: true, cancelable: true });
    element.dispatchEvent(Object.assign(event, { clipboardData: data, dataTransfer: data }));
  };
  return target.evaluate(dispatch, { type, name, mimeType, base64: buffer.toString("base64") });
}

function drawn(ui, selector) {
  return expect.poll(() => ui.page.locator(selector).evaluateAll((all) => all.map((image) => image.naturalWidth > 0)));
}

inEachSetup(({ start, chromium }) => {
  test("a picture can open a thread, is shown before and after, and stays through an edit", async () => {
    const ui = await start({ graph });
    await hand(ui.box, "paste", PHOTO);
    await drawn(ui, ".previews img").toEqual([true]);
    await ui.say("What is this?");
    await ui.shows("What is this?", `What is this? + ${digestOf(picture)}`);
    await ui.reads(".threads .title", "What is this?");
    await ui.reads(".previews li");
    await ui.page.reload();
    await drawn(ui, ".message .picture img").toEqual([true]);

    await ui.button("Edit").click();
    await ui.rewrite("And now?");
    await ui.shows("And now?", `And now? + ${digestOf(picture)}`);
  });

  test("files are dropped and removed, go without words, and wait out an outage", async () => {
    const ui = await start({ graph }, { gateway: { limits: { attachment_bytes: 1024 } } });
    await ui.say("hello");
    await ui.status("Live · Finished");
    for (const file of [NOTES, { ...NOTES, name: "wrong.txt" }, PHOTO])
      await hand(ui.page.locator(".scroller"), "drop", file);
    await ui.reads(".composer .problem", "“屏幕 截图.png” is too large: a file may have up to 1 KB.");
    await ui.button("Remove wrong.txt").click();

    await ui.button("Go offline").click();
    await ui.status("Offline · Finished");
    await ui.button("Send").click();
    await ui.sees("Will be sent when you are back");
    await ui.button("Go online").click();
    await ui.shows("hello", "hello", "Bring socks");
    await ui.reads(".message .file span", "notes.txt");
  });

  if (chromium) {
    test("the button picks files, and a click downloads one as it was", async () => {
      const ui = await start({ graph });
      const [chooser] = await Promise.all([ui.page.waitForEvent("filechooser"), ui.button("Attach files").click()]);
      await chooser.setFiles([NOTES, PHOTO]);
      await ui.say("Both");
      await ui.shows("Both", `Both + Bring socks + ${digestOf(picture)}`);
      const [download] = await Promise.all([
        ui.page.waitForEvent("download"),
        ui.page.locator(".message .download").click(),
      ]);
      expect([download.suggestedFilename(), await readFile(await download.path())]).toEqual([NOTES.name, NOTES.buffer]);
    });
  }

  test("a picture that a program sent inline is shown, and one at an address is only linked", async () => {
    const ui = await start({ graph: chain({ nothing: () => ({}) }) });
    const thread = await (await ui.program()).create("graph");
    const content = [
      { type: "image", mimeType: "image/png", data: picture.toString("base64") },
      { type: "image_url", image_url: { url: "http://127.0.0.1/cat.png" } },
    ];
    await thread.send("enqueue", { input: { messages: [{ role: "user", content }] } });
    await ui.visit(thread.id);
    await drawn(ui, ".message img").toEqual([true]);
    expect(await ui.page.locator(".files a").getAttribute("href")).toBe("http://127.0.0.1/cat.png");
  });
});
