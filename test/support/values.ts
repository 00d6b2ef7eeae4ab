import { Saver } from "../../src/engines/js/saver.ts";
import { Values } from "../../src/engines/js/values.ts";
import { Checkpoints } from "../../src/graphs/checkpoints/checkpoints.ts";
import { Heads } from "../../src/graphs/checkpoints/heads.ts";
import { Visitor } from "../../src/graphs/checkpoints/visitor.ts";

/** Calls `work` with the saver that a graph would be lent, whose other half is the gateway's real one. */
export async function withSaver(port, journal, work) {
  const checkpoints = new Checkpoints(port);
  const engine = { visit: (_, host) => ({ request: () => work(new Saver(host)) }) };
  return new Visitor(engine, {}, checkpoints).request(await new Heads(checkpoints, journal).startAt([]), "run", {});
}

/** Both halves of storing a value, as one visit has them. What crosses between them goes through JSON. */
export function visitValues(port, serde) {
  const stored = new Checkpoints(port).values;
  const crossed = (value) => JSON.parse(JSON.stringify(value));
  const host = {
    fact: ({ number, text }) => stored.number(number, text),
    ask: (_, { numbers }) => stored.texts(numbers),
  };
  const parsed = new Values(host, serde);
  return {
    pack: async (...args) => stored.store(crossed(await parsed.pack(...args))),
    unpack: async (packed) => parsed.unpack(crossed(await stored.load(packed))),
  };
}
