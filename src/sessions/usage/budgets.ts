import { isDeepStrictEqual } from "node:util";
import * as z from "zod/mini";
import { within } from "../../async/timeout.ts";
import type { Result } from "../../protocol/commands.ts";
import { ProtocolError } from "../../protocol/errors.ts";
import { parseWith } from "../../protocol/parse.ts";
import { userOf, type Principal } from "../access/access.ts";
import type { Budget, Hooks } from "../hooks.ts";
import { ANSWER_MS } from "../state/consultations.ts";
import type { Ledger } from "./ledger.ts";

const budgetSchema = z.object({ tokens: z.number().check(z.gte(0)), period: z.enum(["day", "month"]) });

/** A budget, with how much of it is used. */
export type Standing = NonNullable<Result<"usage">["budget"]>;

/** Asks the option `budget`. An answer that makes no sense is an error, and not a budget without limit. */
export async function budgetOf({ budget }: Hooks, principal: Principal): Promise<Budget | undefined> {
  // The hook may go by fields of the user that are not stored, so what a run starts has that run's budget.
  if (principal.run) return principal.budget;
  const given = budget && (await within(ANSWER_MS, "The option budget", budget(userOf(principal))));
  if (given === undefined || given === null || given.tokens === Infinity) return undefined;
  return parseWith(budgetSchema, given, (problem) => new Error(`In what the option budget gave, ${problem}.`));
}

/**
 * The budget that a schedule must keep, because the hook could not tell it from the stored user at a firing. It is `null`
 * for no limit, and undefined where the hook can be asked each time.
 */
export async function budgetToKeep(hooks: Hooks, principal: Principal): Promise<Budget | null | undefined> {
  const asStored = { id: principal.id, claims: principal.user };
  const [now, later] = await Promise.all([
    budgetOf(hooks, principal),
    budgetOf(hooks, asStored).catch(() => "unknown"),
  ]);
  return isDeepStrictEqual(now, later) ? undefined : (now ?? null);
}

export async function standingOf(ledger: Ledger, principal: string, { tokens, period }: Budget): Promise<Standing> {
  const spent = await ledger.spent(principal);
  const renewal = new Date(spent.now);
  renewal.setUTCHours(0, 0, 0, 0);
  if (period === "day") renewal.setUTCDate(renewal.getUTCDate() + 1);
  else renewal.setUTCMonth(renewal.getUTCMonth() + 1, 1);
  return { tokens, period, used: spent[period], renews_at: renewal.toISOString() };
}

/** The refusal for a principal who has used up its budget, if it has. */
export async function overBudget(
  ledger: Ledger,
  principal: string,
  budget: Budget,
): Promise<ProtocolError | undefined> {
  const { tokens, period, used, renews_at } = await standingOf(ledger, principal, budget);
  if (used < tokens) return undefined;
  const amount = `${tokens.toLocaleString("en")} tokens a ${period}`;
  const message = `Your budget of ${amount} is used up. It renews on ${renews_at.slice(0, 10)} at 00:00 UTC.`;
  return new ProtocolError("limit", message, { limit: "budget", renews_at });
}
