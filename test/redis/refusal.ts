import { inspect } from "node:util";
import { expect } from "vitest";
import { RedisStore } from "../../src/redis/store.ts";
import { PASSWORD } from "./deployments.ts";

/** The one line that the start fails with. */
export async function refusal(url) {
  const error = await RedisStore.open({ url }, console).then(
    (store) => store.close().then(() => new Error("It started.")),
    (reason) => reason,
  );
  for (const secret of ["hunter2", PASSWORD, encodeURIComponent(PASSWORD)])
    expect(inspect(error, { depth: 10 })).not.toContain(secret);
  expect(error.message).not.toContain("\n");
  return error.message;
}
