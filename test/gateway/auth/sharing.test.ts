import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { echo } from "../../support/graphs.ts";
import { startGateway } from "../../support/pods.ts";
import { ROOT } from "../../support/programs.ts";
import { connectAs, withAuth } from "../../support/tokens.ts";

test("the security page's recipe shares a thread within its organisation, which a stranger cannot enter", async () => {
  const [, code] = /## Sharing\n.*?```ts\n(.*?)```/s.exec(readFileSync(join(ROOT, "docs/security.md"), "utf8"));
  const recipe = (await import(`data:text/javascript,${encodeURIComponent(code)}`)).default;
  const { url } = await startGateway({ chat: echo().graph }, { ...withAuth, ...recipe });
  const users = { ada: "acme", bob: "acme", eve: "rival", lone: undefined, other: undefined };
  const [ada, bob, eve, lone, other] = await Promise.all(
    Object.entries(users).map(([name, org]) => connectAs(url, name, { org })),
  );
  const metadata = { org: "acme" };
  const [shared, eves, alone] = [
    await ada.create("chat", { metadata }),
    await eve.create("chat"),
    await lone.create("chat"),
  ];

  await bob.follow(shared.id);
  const refusals = await Promise.all([
    bob.refused({ type: "enqueue", thread_id: shared.id, text: "hi" }),
    eve.refused({ type: "create", graph: "chat", metadata }),
    eves.refused("update", { metadata }),
    eve.refused({ type: "subscribe", thread_id: shared.id }),
    other.refused({ type: "subscribe", thread_id: alone.id }),
  ]);
  expect(refusals.map(({ code }) => code)).toEqual(["forbidden", "forbidden", "forbidden", "not_found", "not_found"]);
});
