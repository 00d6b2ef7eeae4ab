import { Hono, type Context } from "hono";
import { namespaceOf } from "../../memory/names.ts";
import { ProtocolError } from "../../protocol/errors.ts";
import { badField } from "../../protocol/parse.ts";
import { ADMIN } from "../../sessions/access/access.ts";
import type { Channel } from "../channel.ts";
import { refusalFor } from "../replies.ts";
import { eraseAccount, exportAccount, type Account } from "../resources/accounts.ts";
import { isUnder } from "../resources/memory.ts";
import type { Services } from "../services.ts";
import { streamOf } from "./attachments.ts";
import type { Env } from "./requests.ts";

/** An admin's routes: the export and the erasure of one user. Each use is logged. */
export function userRoutes(services: Services): Hono<Env> {
  return new Hono<Env>()
    .get("/v1/users/:id/export", (c) => {
      const account = accountIn(c);
      const { channel } = c.var;
      services.log.info({ principal: channel.principal.id, user: account.id }, "exporting a user");
      return c.body(streamOf(linesOf(services, channel, account)), 200, { "Content-Type": "application/x-ndjson" });
    })
    .delete("/v1/users/:id", async (c) => {
      const account = accountIn(c);
      const erased = await c.var.channel.use("erase_user", () => eraseAccount(services, account));
      services.log.info({ principal: c.var.channel.principal.id, user: account.id, erased }, "erased a user");
      return c.json(erased);
    });
}

/** Throws unless the caller is an admin. */
function accountIn({ req, var: { channel } }: Context<Env>): Account {
  if (!channel.principal.claims?.permissions.includes(ADMIN))
    throw new ProtocolError("forbidden", `Exporting or erasing a user needs the permission "${ADMIN}".`);
  // A model may have chosen part of a path that an admin's run calls, and could otherwise lead it here.
  if (channel.principal.authored)
    throw new ProtocolError(
      "forbidden",
      "A graph or a custom route cannot export or erase a user. Use an admin's token.",
    );
  const { prefix = [], ...others } = req.queries();
  // With a misspelt name, an erasure would seem complete and leave items behind.
  for (const name of Object.keys(others)) throw badField(name, `There is no parameter "${name}", only "prefix".`);
  const prefixes = prefix.map((joined) => joined.split("."));
  // This also refuses an empty prefix, which would cover every user's items.
  for (const labels of prefixes) namespaceOf(labels);
  if (prefixes.flat().includes("*")) throw badField("prefix", 'A prefix names each label, and cannot hold "*".');
  const widest = prefixes.filter((each, at) => !prefixes.some((other, to) => covers(other, each, to < at)));
  return { id: req.param("id")!, prefixes: widest };
}

/** Of two equal prefixes, the earlier covers the later. */
function covers(one: string[], other: string[], isEarlier: boolean): boolean {
  return isUnder(other, one) && (one.length < other.length || isEarlier);
}

/** The status has been sent by the time anything can fail, so a failure is the last line, in place of `end`. */
async function* linesOf(services: Services, channel: Channel, account: Account): AsyncGenerator<string> {
  let line = "";
  try {
    for await (const item of exportAccount(services, account)) {
      for await (line of channel.withFiles(`${JSON.stringify(item)}\n`)) yield line;
    }
  } catch (thrown) {
    const error = refusalFor(thrown, services, { principal: channel.principal.id, command: "export_user" });
    yield `${line === "" || line.endsWith("\n") ? "" : "\n"}${JSON.stringify({ type: "error", error })}\n`;
  }
}
