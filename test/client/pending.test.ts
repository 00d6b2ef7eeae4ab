import { describe, expect, test } from "vitest";
import { connect } from "../support/client.ts";
import { startGateway } from "../support/pods.ts";
import { connectAs, tokenFor, withAuth } from "../support/tokens.ts";
import { clientOf, endsWith, held, linesOf, proxiedThread, streaming } from "./support.ts";

/** What a browser's `localStorage` offers, which Node 20 lacks. The console's tests use the real one. */
function newStorage(room = Infinity) {
  const items = new Map();
  return {
    get length() {
      return items.size;
    },
    key: (index) => [...items.keys()][index] ?? null,
    getItem: (name) => items.get(name) ?? null,
    removeItem: (name) => void items.delete(name),
    setItem(name, text) {
      if (text.length > room) throw new DOMException("Full", "QuotaExceededError");
      items.set(name, text);
    },
  };
}

const typesOf = ({ pending }) => pending.map(({ command }) => command.type);

async function offline({ proxy, thread }) {
  proxy.down();
  await expect.poll(() => thread.state.status).toBe("away");
}

/** The same page after a reload. */
async function reloaded({ proxy, client, thread: { id } }, options) {
  client.close();
  proxy.restore();
  const next = clientOf(`http://127.0.0.1:${proxy.port}`, options);
  const thread = next.thread(id);
  thread.subscribe(() => {});
  await expect.poll(() => next.connection.state.status).toBe("open");
  return { proxy, client: next, thread };
}

describe.each(["websocket", "http"])("over %s", (transport) => {
  test("a command that waits is shown once however often it is pressed, and happens once", async () => {
    const page = await proxiedThread({ transport });
    const { proxy, thread, prompts } = page;
    await thread.send("one");
    await endsWith(thread, "answer: re: one");
    await offline(page);
    const presses = [1, 2, 3].map(() => thread.fork(thread.state.view.messages[1].id));
    const renames = ["a", "a", "b", "a"].map((title) => thread.update({ title }));
    expect(typesOf(thread.state)).toEqual(["fork", "update", "update", "update"]);

    proxy.restore();
    const runs = new Set((await Promise.all(presses)).map(({ run_id }) => run_id));
    await Promise.all(renames);
    await thread.until(({ run, title }) => runs.has(run.run_id) && run.status === "completed" && title === "a");
    expect([runs.size, prompts.length, thread.state.pending]).toEqual([1, 2, []]);
  });

  test("a withdrawn command never happens, and those behind it do", async () => {
    const page = await proxiedThread({ transport });
    const { proxy, client, thread, finish } = page;
    await thread.send("wait");
    await streaming(thread);
    await offline(page);
    const stopping = thread.stop();
    await expect.poll(() => typesOf(thread.state)).toEqual(["cancel"]);
    const regretted = thread.send("regretted");
    void thread.send("meant");

    expect(thread.state.pending.slice(0, 2).map(({ key }) => client.withdraw(key))).toEqual([true, true]);
    await expect(stopping).rejects.toMatchObject({ code: "conflict", details: { withdrawn: true } });
    expect((await regretted).status).toBe("failed");
    expect(thread.state.submissions.map(({ params }) => params.text)).toEqual(["wait", "meant"]);
    proxy.restore();
    finish();
    expect(await endsWith(thread, "answer: re: meant")).toEqual([
      "user: wait",
      "answer: so far and the rest",
      "user: meant",
      "answer: re: meant",
    ]);
  });

  test("a send into silence ends the open state without waiting for the timeouts, and withdraw admits that it may have arrived", async () => {
    const { proxy, client, thread } = await proxiedThread({ transport, silenceMs: 600_000, timeoutMs: 600_000 });
    proxy.silence();
    void thread.send("hello?");
    await expect.poll(() => [client.connection.state.status, thread.state.status]).toEqual(["reconnecting", "away"]);
    expect(client.withdraw(thread.state.pending[0].key)).toBe(false);
  });

  test("the list hears of another device's changes and of those during an outage, and reads nothing in between", async () => {
    const { url, proxy, client } = await proxiedThread({ transport });
    const [all, found] = [client.threads(), client.threads({ query: "oban" })];
    for (const list of [all, found]) list.subscribe(() => {});
    const rows = (list) => list.state.threads.map(({ title, preview, status }) => `${title} ${preview} ${status}`);
    await expect.poll(() => [all.state.status, found.state.status]).toEqual(["ready", "ready"]);
    const readings = async () => /command="list"\} (\d+)/.exec(await (await fetch(`${url}/metrics`)).text())[1];
    const before = await readings();

    const other = await (await connect(url)).create("chat", { title: "Oban" });
    await other.say("wait");
    await expect.poll(() => rows(all)).toEqual(["Oban wait running", "null  idle"]);
    expect(rows(found)).toEqual(["Oban wait running"]);
    expect(await readings()).toBe(before);

    proxy.down();
    await other.send("delete");
    proxy.restore();
    await expect.poll(() => [rows(all), rows(found)]).toEqual([["null  idle"], []]);
  });
});

describe("with a storage", () => {
  test("waiting commands survive a reload, in order and under their keys", async () => {
    const storage = newStorage();
    const page = await proxiedThread({ storage });
    const lost = page.proxy.loseReply(/./s);
    void page.thread.send("arrived");
    await lost;
    await offline(page);
    for (const text of ["second", "third"]) void page.thread.send(text);
    expect(page.thread.state.pending.map(({ saved }) => saved)).toEqual([true, true, true]);

    const { thread } = await reloaded(page, { storage });
    const lines = await endsWith(thread, "answer: re: third");
    expect(lines.filter((line) => line.startsWith("user"))).toEqual(["user: arrived", "user: second", "user: third"]);
    await expect.poll(() => [storage.length, thread.state.submissions]).toEqual([0, []]);
  });

  test("refused text survives a reload, until it is sent again or dismissed", async () => {
    const storage = newStorage();
    const page = await proxiedThread({ storage });
    await page.thread.send("wait");
    await streaming(page.thread);
    for (const text of ["kept", "dropped"]) await page.thread.send({ text, on_busy: "reject" });
    const { id } = page.thread.state.view.messages[0];
    for (const text of ["an edit", "a better edit"]) await page.thread.fork(id, { text }).catch(() => {});

    const { client, thread } = await reloaded(page, { storage });
    const [kept, dropped, edit] = thread.state.pending;
    expect(thread.state.pending.map(({ command }) => command.text)).toEqual(["kept", "dropped", "a better edit"]);
    expect(thread.state.submissions).toMatchObject([{ key: kept.key, status: "failed", error: { code: "busy" } }, {}]);
    thread.dismiss(dropped.key);
    client.withdraw(edit.key);
    page.finish();
    await endsWith(thread, "answer: so far and the rest");
    await thread.retry(kept.key);
    await endsWith(thread, "answer: re: kept");
    expect(storage.length).toBe(0);
  });

  test("a message waits for a new token, and never goes out as another principal's", async () => {
    const storage = newStorage();
    let token = await tokenFor("ann");
    const page = await proxiedThread({ storage, token: () => token }, withAuth);
    token = await tokenFor("bob");
    await offline(page);
    const sent = page.thread.send("for ann's eyes");
    page.proxy.restore();
    await expect.poll(() => page.client.connection.state.error?.message).toBe("This token is of another principal.");
    await expect.poll(() => page.client.connection.state.status).toBe("unauthorized");

    const bob = clientOf(`http://127.0.0.1:${page.proxy.port}`, { storage, token });
    await bob.ping();
    expect(bob.pending.state.commands).toEqual([]);
    expect((await (await connectAs(page.url, "ann")).follow(page.thread.id)).lines).toEqual([]);

    token = await tokenFor("ann");
    page.client.connect();
    expect((await sent).run_id).toBeDefined();
    await endsWith(page.thread, "answer: re: for ann's eyes");
  });

  test("what is older than the gateway remembers keys is not sent unasked, and a damaged item costs no other", async () => {
    const storage = newStorage();
    const page = await proxiedThread({ storage });
    await offline(page);
    for (const text of ["old", "damaged", "new"]) void page.thread.send(text);
    const [old, damaged] = [storage.key(0), storage.key(1)];
    storage.setItem(old, JSON.stringify({ ...JSON.parse(storage.getItem(old)), at: Date.now() - 86_400_000 }));
    storage.setItem(damaged, "{");

    const { thread } = await reloaded(page, { storage });
    expect(await endsWith(thread, "answer: re: new")).toHaveLength(2);
    expect(thread.state.submissions).toMatchObject([{ params: { text: "old" }, status: "failed" }]);
  });

  test("a message that does not fit is sent all the same, and says that it is not saved", async () => {
    const { url } = await startGateway({ chat: held().graph });
    const client = clientOf(url, { storage: newStorage(1000) });
    const thread = client.thread((await client.create({ graph: "chat" })).thread_id);
    const sending = thread.send("x".repeat(2000));
    expect(client.pending.state.commands).toMatchObject([{ saved: false }]);
    await sending;
    expect(linesOf(await thread.until(({ run }) => run?.status === "completed"))).toHaveLength(2);
  });
});
