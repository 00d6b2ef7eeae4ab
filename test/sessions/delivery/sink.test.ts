import { expect, test } from "vitest";
import { Delivery } from "../../../src/sessions/delivery/sink.ts";

test("the subscribers of a delivery share one parse of its frames", () => {
  const frame = { type: "unsubscribed", thread_id: "t", code: "not_found" };
  const delivery = Delivery.of(frame);
  const first = delivery.parsed;
  expect(first).toEqual([frame]);
  expect(delivery.parsed).toBe(first);
});
