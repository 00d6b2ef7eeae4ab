import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { ROOT } from "../support/programs.ts";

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

/** Installs packages as links to the repository's own. "threadwire" is this build. */
export function link(folder, names) {
  const modules = join(folder, "node_modules");
  for (const name of names) {
    const source = name === "threadwire" ? ROOT : join(ROOT, "node_modules", name);
    const { bin = {} } = JSON.parse(readFileSync(join(source, "package.json"), "utf8"));
    const programs = Object.entries(bin).map(([program, file]) => [`.bin/${program}`, join(source, file)]);
    for (const [path, target] of [[name, source], ...programs]) {
      mkdirSync(dirname(join(modules, path)), { recursive: true });
      symlinkSync(target, join(modules, path));
    }
  }
}
