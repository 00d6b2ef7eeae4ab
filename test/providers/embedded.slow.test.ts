import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { connect } from "../support/client.ts";
import { completes, stop } from "../support/controls.ts";
import { listening } from "../support/pods.ts";
import { launch, ROOT } from "../support/programs.ts";
import { startReplying } from "./servers.ts";

const [guard] = /^gateway\.guardProcess\(\);$/m.exec(readFileSync(join(ROOT, "docs/embedding.md"), "utf8"));

test("a process that embeds the gateway as documented survives a stop in Gemini's answer", async () => {
  const { url } = await startReplying("Gemini", { text: ["It is "], hangs: true });
  const program = `
    import { ChatGoogleGenerativeAI } from "@langchain/google-genai";
    import { createAgent } from "langchain";
    import { createGateway } from "threadwire";
    const model = new ChatGoogleGenerativeAI({ model: "gemini-2.5-flash", apiKey: "none", baseUrl: "${url}" });
    const gateway = await createGateway({ port: 0, data: ":memory:", graphs: { agent: createAgent({ model }) } });
    ${guard}
    console.log(JSON.stringify({ url: gateway.url }));`;
  const pod = await listening(launch(process.execPath, ["--input-type=module", "--eval", program]));
  const thread = await (await connect(pod.url)).create("agent");
  const run = await thread.say("When?");
  await thread.event("text.delta", run);
  await stop(thread, run);
  await pod.prints(/nothing handled it/);
  await completes(thread, thread.say("Go on."));
  expect(thread.lines.at(-1)).toBe("answer: Fine.");
});
