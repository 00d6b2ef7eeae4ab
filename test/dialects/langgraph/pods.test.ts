import { describe, expect, test } from "vitest";
import { gate } from "../../support/graphs.ts";
import { startGateway } from "../../support/pods.ts";
import { hasRedis } from "../../support/servers/redis.ts";
import { redisOptions } from "../../support/stores.ts";
import { supportAgent } from "./agent.ts";
import { clientOf, saying } from "./gateway.ts";
import { line } from "./line.ts";
import { all, dataOf, linesOf, textOf, TOKENS, upTo } from "./sdk.ts";

/** A run that began on pod A and is in the middle of its answer, and a client of pod B, which starts after it. */
async function begunElsewhere(text = "slow", payload = {}) {
  const { open: release, opened } = gate();
  const options = redisOptions();
  const { graph, prompts } = supportAgent(() => opened);
  const pod = () => startGateway({ agent: { graph, show: "all" } }, options);
  const first = await pod();
  const a = clientOf(first.url);
  const stream = a.runs.stream("t", "agent", { input: saying(text), ...TOKENS, ...payload });
  const parts = await (text === "slow" ? upTo(stream, "so far ") : all(stream));
  return { first, a, b: clientOf((await pod()).url), stream, parts, run_id: parts[0].data.run_id, release, prompts };
}

describe.skipIf(!hasRedis)("a run that began on another pod", () => {
  test("is joined from its start, from a Last-Event-ID, and for its result", async () => {
    const { b, parts, run_id, release, prompts } = await begunElsewhere();
    const whole = b.runs.joinStream("t", run_id);
    const sofar = await upTo(whole, "so far ");
    const rest = all(b.runs.joinStream("t", run_id, { lastEventId: parts.at(-1).id }));
    const result = b.runs.join("t", run_id);
    release();
    expect(textOf([...sofar, ...(await all(whole))])).toBe("so far and the rest");
    expect(textOf(await rest)).toBe("and the rest");
    expect((await result).messages.map(line)).toEqual(["human: slow", "ai: so far and the rest"]);
    expect(prompts).toHaveLength(1);
  });

  test("is cancelled, which ends its stream there and starts the queued run", async () => {
    const { a, b, stream, run_id } = await begunElsewhere();
    const next = await b.runs.create("t", "agent", { input: saying("next") });
    await b.runs.cancel("t", run_id, true);
    expect(textOf(await all(stream))).toBe("");
    await a.runs.join("t", next.run_id);
    expect((await b.runs.list("t")).map(({ status }) => status)).toEqual(["success", "interrupted"]);
    expect(await linesOf(b, "t")).toEqual(["human: slow", "ai: so far ", "human: next", "ai: re: next"]);
  });

  test("is in the state that the first pod streams with its own next turn", async () => {
    const { a, b } = await begunElsewhere("one");
    const turn = async (client, text) => {
      const parts = await all(client.runs.stream("t", "agent", { input: saying(text), ...TOKENS }));
      return dataOf(parts, "values").at(-1).messages.map(line);
    };
    await turn(a, "two");
    await turn(b, "three");
    const turns = ["one", "two", "three", "four"].flatMap((text) => [`human: ${text}`, `ai: re: ${text}`]);
    expect(await turn(a, "four")).toEqual(turns);
  });

  test("is answered, once", async () => {
    const { a, b, parts } = await begunElsewhere("refund");
    const [{ id }] = dataOf(parts, "values").at(-1).__interrupt__;
    const command = { resume: { [id]: true } };
    expect(textOf(await all(b.runs.stream("t", "agent", { command, ...TOKENS })))).toBe("re: refund");
    await expect(a.runs.wait("t", "agent", { command })).rejects.toMatchObject({ status: 409 });
    expect(await linesOf(a, "t")).toEqual(await linesOf(b, "t"));
  });

  test("is stopped for an edit", async () => {
    const { b } = await begunElsewhere();
    const edit = { input: saying("hi"), checkpointId: "start", multitaskStrategy: "interrupt" };
    expect((await b.runs.wait("t", "agent", edit)).messages.map(line)).toEqual(["human: hi", "ai: re: hi"]);
  });

  test("outlives that pod, whose closing is not its client's disconnect", async () => {
    const { first, b, run_id, release } = await begunElsewhere("slow", { onDisconnect: "cancel" });
    await first.close();
    release();
    expect((await b.runs.join("t", run_id)).messages.map(line)).toEqual(["human: slow", "ai: so far and the rest"]);
  });
});
