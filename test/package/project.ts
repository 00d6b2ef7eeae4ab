import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";

/** Writes files, by their path in the folder. An object becomes JSON. */
export function write(folder, files) {
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), typeof content === "string" ? content : JSON.stringify(content));
  }
}

/** A LangGraph project that knows nothing of Threadwire. It greets, and asks first when it is told to "ask". */
export function projectFiles(type) {
  return {
    "package.json": { name: "shop", private: true, type },
    "langgraph.json": { graphs: { agent: "./src/agent.ts:graph" }, env: ".env" },
    ".env": "NAME=Ada\n",
    "src/words.ts": 'export const greeting: string = "Hello";\n',
    "src/agent.ts": `
      import { FakeListChatModel } from "@langchain/core/utils/testing";
      import { interrupt, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
      import { greeting } from "./words.js";

      export const graph = new StateGraph(MessagesAnnotation)
        .addNode("chat", async ({ messages }) => {
          const { text } = messages.at(-1)!;
          const name = text === "ask" ? interrupt("Who?") : process.env.NAME;
          const model = new FakeListChatModel({
            responses: [text === "long" ? "x".repeat(10_000) : \`\${greeting} \${name}, \${messages.length}\`],
            sleep: 5,
          });
          return { messages: [await model.invoke(messages)] };
        })
        .addEdge(START, "chat")
        .compile();
    `,
  };
}
