import type { Params, Result } from "../../protocol/commands.ts";
import { ProtocolError } from "../../protocol/errors.ts";
import { badField } from "../../protocol/parse.ts";
import { ADMIN, type Principal } from "../access/access.ts";
import type { Hooks } from "../hooks.ts";
import { budgetOf, standingOf } from "../usage/budgets.ts";
import { dayOf, type Ledger } from "../usage/ledger.ts";

/** A principal's rows of the ledger. Without `from`, they begin on the first day of the month of `to`, or of this month. */
export async function usage(
  ledger: Ledger,
  hooks: Hooks,
  caller: Principal,
  { from, to, principal = caller.id }: Params<"usage">,
): Promise<Result<"usage">> {
  const own = principal === caller.id;
  if (!own && !caller.claims?.permissions.includes(ADMIN))
    throw new ProtocolError("forbidden", `Reading another principal's usage needs the permission "${ADMIN}".`);
  if (from && to && from > to) throw badField("from", 'The field "from" must not be later than "to".');
  const days = await ledger.days(principal, from ?? `${(to ?? dayOf(Date.now())).slice(0, 7)}-01`, to);
  const budget = own ? await budgetOf(hooks, caller) : undefined;
  return { days, budget: budget && (await standingOf(ledger, principal, budget)) };
}
