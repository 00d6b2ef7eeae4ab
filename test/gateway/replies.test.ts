import pino from "pino";
import { expect, test } from "vitest";
import { EngineLost } from "../../src/engines/engine.ts";
import { refusalFor } from "../../src/gateway/replies.ts";

test("a command whose engine is lost may be sent again, and any other fault is internal", () => {
  const services = { log: pino({ level: "silent" }), metrics: { refusals: { inc() {} } } };
  const codes = [new EngineLost("It died."), new Error("It broke.")].map((err) => refusalFor(err, services, {}).code);
  expect(codes).toEqual(["unavailable", "internal"]);
});
