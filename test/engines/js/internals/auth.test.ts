import { Auth } from "@langchain/langgraph-sdk/auth";
import { expect, test } from "vitest";
import { handlersOf } from "../../../../src/engines/js/internals/auth.ts";

test("an Auth object gives up its handlers, each under the event that it was registered for", () => {
  const [authenticate, any, some] = [() => "ada", () => true, () => false];
  const auth = new Auth().authenticate(authenticate).on("*", any).on(["store", "threads:read"], some);
  expect(handlersOf(auth)).toEqual({ authenticate, callbacks: { "*": any, store: some, "threads:read": some } });
  expect([new Auth(), {}, null].map(handlersOf)).toEqual([{}, undefined, undefined]);
});
