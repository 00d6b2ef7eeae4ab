import { expect, test } from "vitest";
import { connect } from "../../support/client.ts";
import { completes, fork, reloaded } from "../../support/controls.ts";
import { digestOf, download, looking, photo, reference, saying, show, upload } from "../../support/files.ts";
import { startGateway, threadOf } from "../../support/pods.ts";
import { onBothStores } from "../../support/stores.ts";
import { bearer, connectAs, withAuth } from "../../support/tokens.ts";

const file = photo(700_001);

onBothStores("an attachment", ({ options }) => {
  test("is uploaded, referred to, given to the graph, and downloaded before and after", async () => {
    const thread = await threadOf(looking(), options());
    const { status, ...attachment } = await upload(thread, file, { name: "l'été (1).png" });
    expect([status, attachment]).toEqual([
      200,
      { attachment_id: expect.any(String), media_type: "image/png", bytes: file.length, name: "l'été (1).png" },
    ]);
    expect(await upload(thread, file, { name: attachment.name })).toMatchObject(attachment);
    expect(await download(thread, attachment)).toMatchObject({ status: 200, digest: digestOf(file) });

    await show(thread, reference(attachment));
    await thread.turn("and now?");

    expect(thread.lines.at(-1)).toBe(`answer: saw ${digestOf(file)}`);
    for (const { view } of [thread, await reloaded(thread)])
      expect(view.messages[0].input.messages[0].content[1]).toEqual({ type: "attachment", ...attachment });
    expect(await download(thread, attachment)).toMatchObject({
      digest: digestOf(file),
      headers: {
        "content-type": "image/png",
        "content-disposition": "attachment; filename*=UTF-8''l%27%C3%A9t%C3%A9%20%281%29.png",
      },
    });
  });

  test("stays through an edit that sends its block back, and goes with the thread", async () => {
    const thread = await threadOf(looking(), options());
    const attachment = await upload(thread, file);
    await show(thread, reference(attachment));
    const [message] = thread.view.messages;
    const block = { ...message.input.messages[0].content[1], bytes: 1, name: "forged" };

    await completes(thread, fork(thread, message, saying(block)));

    expect(thread.lines.at(-1)).toBe(`answer: saw ${digestOf(file)}`);
    expect(thread.view.messages[0].input.messages[0].content).toMatchObject([{ bytes: file.length, name: null }]);
    await thread.send("delete");
    expect(await download(thread, attachment)).toMatchObject({ status: 404 });
  });

  test("expires unless a message refers to it, and gives its room back", async () => {
    const thread = await threadOf(looking(), { ...options(), limits: { upload_ms: 2500, thread_bytes: 1_500_000 } });
    const used = await upload(thread, photo(5000, 1));
    await show(thread, reference(used));
    const unused = await upload(thread, file);

    await expect.poll(async () => (await download(thread, unused)).status, { timeout: 20_000 }).toBe(404);

    expect(await thread.refused("enqueue", saying(reference(unused)))).toMatchObject({
      code: "not_found",
      details: { field: "input.messages.0.content.0.attachment_id" },
    });
    expect(await download(thread, used)).toMatchObject({ status: 200 });
    expect(await upload(thread, photo(700_000, 2))).toMatchObject({ status: 200 });
  });
});

test("it has the thread's permissions, and means nothing in another thread", async () => {
  const authorize = ({ user, action }) => (user.identity === "reader" ? action === "read" : undefined);
  const { url } = await startGateway({ graph: looking() }, { ...withAuth, authorize });
  const owner = await connectAs(url, "owner");
  const thread = Object.assign(await owner.create("graph"), { url });
  const attachment = await upload(thread, file, { headers: await bearer("owner") });

  const statuses = async (headers) => [
    (await upload(thread, photo(100), { headers })).status,
    (await download(thread, attachment, headers)).status,
  ];
  expect(await statuses(await bearer("reader"))).toEqual([403, 200]);
  expect(await statuses(await bearer("stranger"))).toEqual([404, 404]);
  expect(await statuses({})).toEqual([401, 401]);
  const other = await owner.create("graph");
  expect(await other.refused("enqueue", saying(reference(attachment)))).toMatchObject({ code: "not_found" });
});

test.each(["text/html", "image/svg+xml", "text/javascript", "application/xhtml+xml", "TEXT/HTML; charset=utf-8"])(
  "a file of the type %s is served as bare bytes",
  async (type) => {
    const thread = await threadOf(looking());
    const attachment = await upload(thread, "<script>alert(1)</script>", { type });

    expect(attachment.media_type).toBe(type.toLowerCase().split(";")[0]);
    expect((await download(thread, attachment)).headers).toMatchObject({
      "content-type": "application/octet-stream",
      "content-disposition": "attachment",
      "content-security-policy": "default-src 'none'; sandbox",
      "x-content-type-options": "nosniff",
    });
  },
);

test("a bad upload is refused with its cause", async () => {
  const thread = await threadOf(looking(), { limits: { attachment_bytes: 1000, uploads: 2 } });
  const refusal = async (...args) => (await upload(thread, ...args)).error?.message;

  expect(await refusal(photo(1001))).toBe("The file is too large: attachment_bytes is 1000.");
  expect(await refusal(new Blob([photo(1001)]).stream())).toBe("The file is too large: attachment_bytes is 1000.");
  expect(await refusal("")).toContain("The body is empty");
  expect(await refusal(new FormData(), { type: null })).toContain("This is a form");
  expect(await refusal("x", { type: "picture" })).toContain("This is no media type");
  expect(await refusal("x", { name: "n".repeat(256) })).toContain("The name is longer than 255");
  expect([await refusal(photo(1000)), await refusal("b")]).toEqual([undefined, undefined]);
  expect(await refusal("c")).toBe("Too many files wait for a message: uploads is 2.");
});

test("each reference counts in full against thread_bytes, and a regenerate does not count again", async () => {
  const thread = await threadOf(looking(), { limits: { thread_bytes: 2_000_000 } });
  const block = reference(await upload(thread, file));

  expect(await thread.refused("enqueue", saying(block, block, block))).toMatchObject({
    code: "limit",
    details: { limit: "thread_bytes" },
  });
  await show(thread, block, block);
  await completes(thread, fork(thread, thread.view.messages[0]));
  await completes(thread, fork(thread, thread.view.messages[0], saying(block, block)));
});

test("a full thread takes no more runs or files, and can still be renamed and deleted", async () => {
  const { url } = await startGateway({ graph: looking() }, { limits: { thread_bytes: 100_000 } });
  const thread = Object.assign(await (await connect(url)).create("graph"), { url });
  await thread.turn(photo(30_000).toString("hex"));

  expect(await thread.refused("enqueue", { text: "more" })).toMatchObject({
    message: "The thread is full: thread_bytes is 100000.",
  });
  expect(await upload(thread, photo(9000))).toMatchObject({ status: 413 });
  await thread.send("update", { title: "Full" });
  await thread.send("delete");
});

onBothStores("stored_bytes", ({ options }) => {
  test("counts all of a principal's threads and nobody else's, and a deletion makes room", async () => {
    const limits = { stored_bytes: 2_500_000 };
    const { url } = await startGateway({ graph: looking() }, { ...options(), ...withAuth, limits });
    async function newPhoto(who) {
      const thread = Object.assign(await (await connectAs(url, who)).create("graph"), { url });
      return { thread, ...(await upload(thread, file, { headers: await bearer(who) })) };
    }

    const tries = await Promise.all([1, 2, 3, 4].map(() => newPhoto("ann")));

    expect(tries.map(({ error }) => error?.details.limit).sort()).toEqual([
      "stored_bytes",
      "stored_bytes",
      undefined,
      undefined,
    ]);
    expect(await newPhoto("bob")).toMatchObject({ status: 200 });
    await tries.find(({ error }) => !error).thread.send("delete");
    expect(await newPhoto("ann")).toMatchObject({ status: 200 });
  });
});
