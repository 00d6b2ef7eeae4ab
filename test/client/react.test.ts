import { build } from "esbuild";
import { createElement } from "react";
import { renderToString } from "react-dom/server";
import { describe, expect, test } from "vitest";
import { ThreadwireProvider, useConnection, useMessages, useThread, useThreads } from "../../src/client/react/index.ts";
import { browserPages, hasChromium } from "../support/browser.ts";
import { connect } from "../support/client.ts";
import { asking, chain, gate, ScriptedModel } from "../support/graphs.ts";
import { startGateway } from "../support/pods.ts";
import { ROOT } from "../support/programs.ts";
import { team } from "../support/subagents.ts";
import { chatExample, clientOf, held } from "./support.ts";

test("a server renders the loading state, and connects to nothing", () => {
  const client = clientOf(undefined);
  const Page = () =>
    [useConnection().status, useThreads().status, useThread("t").status, useMessages("t").length].join();
  expect(renderToString(createElement(ThreadwireProvider, { client }, createElement(Page)))).toBe(
    "idle,loading,loading,0",
  );
  expect(client.connection.state.status).toBe("idle");
  expect(() => renderToString(createElement(Page))).toThrow(/need a <ThreadwireProvider/);
});

/** The start of a page's source, which goes on with a `Chat`. `useCount` notes each draw in `window.draws`. */
const PRELUDE = `import { memo, useLayoutEffect } from "react";
  import { createClient } from "threadwire/client";
  import * as hooks from "threadwire/react";
  const client = (window.client = createClient());
  const useCount = (name) => useLayoutEffect(() => void window.draws?.push(name));
  const App = ({ id }) => <hooks.ThreadwireProvider client={client}><Chat id={id} /></hooks.ThreadwireProvider>;`;

const STATUS = `${PRELUDE}
  const Chat = ({ id }) => hooks.useConnection().status + " " + hooks.useThread(id).status;`;

describe.skipIf(!hasChromium)("in a browser", () => {
  const open = browserPages();

  /** Hydrates the source's `App` in strict mode, with React's development checks, on the gateway's origin. */
  async function mount(graph, source, options) {
    const { url } = await startGateway({ graph }, { console: false, ...options });
    const thread = await (await connect(url)).create("graph");
    const contents = `${source.replace("http://127.0.0.1:8787", url)}
      import { StrictMode } from "react";
      import { hydrateRoot } from "react-dom/client";
      import { renderToString } from "react-dom/server";
      const app = <StrictMode><App id=${JSON.stringify(thread.id)} /></StrictMode>;
      const holder = document.body.appendChild(document.createElement("main"));
      holder.innerHTML = renderToString(app);
      window.root = hydrateRoot(holder, app);`;
    const stdin = { contents, loader: "tsx", resolveDir: ROOT };
    const { outputFiles } = await build({ stdin, bundle: true, jsx: "automatic", write: false });
    const page = await open(`${url}/healthz`);
    const sent = [];
    page.on(
      "console",
      (message) =>
        message.type() === "error" && !/favicon/.test(message.location().url) && page.errors.push(message.text()),
    );
    page.on("websocket", (socket) => socket.on("framesent", ({ payload }) => sent.push(JSON.parse(payload).type)));
    await page.addScriptTag({ content: outputFiles[0].text });
    await expect.poll(() => sent).toContain("subscribe");
    return { page, thread, sent };
  }

  test("the example chat stops, queues and edits, and unmounting leaves its run alone", async () => {
    const { graph, finish } = held();
    const { page, thread, sent } = await mount(graph, chatExample("README.md"));
    const say = async (text) => {
      await page.getByRole("textbox").fill(text);
      await page.keyboard.press("Enter");
      await expect.poll(() => page.getByRole("textbox").inputValue()).toBe("");
    };
    await say("wait");
    await page.getByText("so far").waitFor();
    await say("next");
    await page.getByText("Queued: next").waitFor();
    await page.getByRole("button", { name: "Stop" }).click();
    await page.getByText("re: next").waitFor();

    page.once("dialog", (dialog) => dialog.accept("wait"));
    await page.getByRole("button", { name: "Edit" }).last().click();
    await expect.poll(() => page.getByText("so far").count()).toBe(2);
    await page.evaluate(() => window.root.unmount());
    await expect
      .poll(() => sent)
      .toEqual(["hello", "subscribe", "enqueue", "enqueue", "cancel", "fork", "unsubscribe"]);
    finish();
    await thread.until(({ status }) => status === "idle");
    expect(thread.lines).toEqual([
      "user: wait",
      "answer (partial): so far ",
      "user: wait",
      "answer: so far and the rest",
    ]);
    expect(page.errors).toEqual([]);
  });

  test("the example chat shows a message that was refused, and sends it again", async () => {
    const { graph, finish } = held();
    const { page, thread } = await mount(graph, chatExample("README.md"), { limits: { queue_length: 1 } });
    await thread.event("text.delta", await thread.say("wait"));
    const queued = await thread.say("in the way");
    await page.getByRole("textbox").fill("mine");
    await page.keyboard.press("Enter");
    await page.getByText(/Not sent \(The queue is full.*mine/).waitFor();
    finish();
    await thread.ended(queued);
    await page.getByRole("button", { name: "Retry" }).click();
    await page.getByText("re: mine").waitFor();
    expect(await page.getByText("Not sent").count()).toBe(0);
  });

  test("a token redraws only its own message, and no more than once a frame", async () => {
    let speak;
    const model = new ScriptedModel(async function* (messages) {
      yield "start ";
      while (messages.at(-1).text === "long") yield await new Promise((resolve) => (speak = resolve));
    });
    const { page, thread } = await mount(
      chain({ chat: asking(model) }),
      `${PRELUDE}
      function Chat({ id }) {
        for (const name of ["useThread", "useQueue", "useApprovals", "useValues", "useSubmissions"]) hooks[name](id);
        useCount("chat");
        return hooks.useMessageIds(id).map((each, at) => <Row key={each} id={id} each={each} at={at} />);
      }
      function Row({ id, each, at }) {
        useCount(at);
        return <p>{hooks.useMessage(id, each)?.text}</p>;
      }`,
    );
    await thread.turn("short");
    await thread.say("long");
    await expect.poll(() => page.getByText("start").count()).toBe(2);

    // From here on, the test says when there is a frame.
    await page.evaluate(() => {
      Object.assign(window, { draws: [], due: [], setTimeout: () => 0 });
      window.requestAnimationFrame = (callback) => window.due.push(callback);
    });
    const held = () => page.evaluate((id) => window.client.thread(id).state.view.messages[3].text, thread.id);
    for (const word of ["a", "b", "c"]) {
      speak(word);
      await expect.poll(held).toMatch(new RegExp(`${word}$`));
    }
    expect(await page.evaluate(() => [window.draws, window.due.length])).toEqual([[], 1]);
    await page.evaluate(() => window.due.pop()());
    expect(await page.evaluate(() => [window.draws, document.querySelector("p:last-child").textContent])).toEqual([
      [3],
      "start abc",
    ]);
    expect(page.errors).toEqual([]);
  });

  test("useChildIds draws sub-agents as a tree, in which a token redraws only its own message", async () => {
    const { open: goOn, opened } = gate();
    const { page, thread } = await mount(
      { graph: team({ hang: opened }).graph, subagents: true },
      `${PRELUDE}
      const Chat = ({ id, parent }) => hooks.useChildIds(id, parent).map((each) => <Row key={each} id={id} each={each} />);
      const Row = memo(({ id, each }) => {
        const { text, name } = hooks.useMessage(id, each);
        useCount(text ?? name);
        return <div><p>{text ?? name}</p><Chat id={id} parent={each} /></div>;
      });`,
    );
    const lines = (selector) => () => page.locator(selector).allInnerTexts();
    await thread.say("ann(quick,hang)");
    await expect.poll(lines("main > div > p")).toEqual(["ann(quick,hang)", "task"]);
    await expect.poll(lines("main > div > div > p")).toEqual(["quick", "so far"]);

    await page.evaluate(() => void (window.draws = []));
    goOn();
    await expect.poll(lines("main > div > p")).toEqual(["ann(quick,hang)", "task", "boss is done"]);
    const draws = await page.evaluate(() => window.draws);
    expect(draws).toContain("so far so good");
    expect(draws.filter((name) => ["ann(quick,hang)", "quick"].includes(name))).toEqual([]);
    expect(page.errors).toEqual([]);
  });

  test("the connection follows the browser offline and back, without waiting for any timer", async () => {
    const { page } = await mount(held().graph, STATUS);
    await page.getByText("open live").waitFor();
    await page.evaluate(() => void (window.setTimeout = () => 0));
    await page.context().setOffline(true);
    await page.getByText("reconnecting away").waitFor();
    expect(await page.evaluate(() => window.client.connection.state.error.message)).toBe("The browser is offline.");
    await page.context().setOffline(false);
    await page.getByText("open live").waitFor();
  });

  test("an upload reports its progress on the way, and one that is aborted rejects", async () => {
    const { page, thread } = await mount(held().graph, STATUS);
    const network = await page.context().newCDPSession(page);
    const limit = (uploadThroughput) =>
      network.send("Network.emulateNetworkConditions", {
        offline: false,
        latency: 0,
        downloadThroughput: -1,
        uploadThroughput,
      });
    await network.send("Network.enable");
    // At this rate neither can end before the test does.
    await limit(30_000);
    await page.evaluate((id) => {
      const begin = (name) => {
        const [fractions, stop] = [[], new AbortController()];
        const file = new File([new Uint8Array(3_000_000)], name, { type: "application/pdf" });
        const options = { signal: stop.signal, onProgress: (fraction) => fractions.push(fraction) };
        return {
          fractions,
          stop,
          outcome: window.client
            .thread(id)
            .upload(file, options)
            .catch((error) => error.name),
        };
      };
      Object.assign(window, { kept: begin("kept.pdf"), dropped: begin("dropped.pdf") });
    }, thread.id);
    await page.waitForFunction(() => window.kept.fractions.some((fraction) => fraction > 0 && fraction < 1));
    expect(await page.evaluate(() => (window.dropped.stop.abort(), window.dropped.outcome))).toBe("AbortError");

    await limit(-1);
    expect(await page.evaluate(() => window.kept.outcome)).toMatchObject({ name: "kept.pdf", bytes: 3_000_000 });
    const fractions = await page.evaluate(() => window.kept.fractions);
    expect(fractions).toEqual(fractions.toSorted((a, b) => a - b));
    expect(fractions.at(-1)).toBe(1);
  });
});
