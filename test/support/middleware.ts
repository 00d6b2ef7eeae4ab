import { AIMessage, HumanMessage, RemoveMessage, ToolMessage } from "@langchain/core/messages";
import { RunnableLambda } from "@langchain/core/runnables";
import { END, MessagesAnnotation, pushMessage, START, StateGraph } from "@langchain/langgraph";
import { ChatOpenAI } from "@langchain/openai";
import * as deepagents from "deepagents";
import * as langchain from "langchain";
import { asking, chain, ScriptedModel, toolCalls } from "./graphs.ts";
import { HAS } from "./langgraph.ts";
import { startProvider } from "./servers/providers.ts";
import { replying, saying, toolOf } from "./turns.ts";

// A graph for each middleware that `langchain` and `deepagents` ship, and for each way in which a graph changes what it has
// said. Each is given one message, and says what its user is meant to see of that turn.

const { createAgent, createMiddleware, piiMiddleware } = langchain;

/** No client may be sent this, unless a story says that it streams before the graph takes it back. */
export const SECRET = /SECRET/;
export const ADDRESS = "SECRET@example.com";

const calling = (name = "find", args = {}) => [toolCalls({ name, args })];
const finding = (result = "Found.") => toolOf("find", () => result);
const failing = toolOf("find", () => Promise.reject(new Error("Down.")));
const DONE = ["find: Found.", "answer: Done."];

/** A model that gives these replies, and then says "Done." in two tokens, between which it awaits `streamed()`. */
function thenDone(streamed, ...replies) {
  let calls = 0;
  return new ScriptedModel(async function* () {
    const reply = replies[calls++];
    if (reply instanceof Error) throw reply;
    if (reply) return yield* reply;
    yield "Do";
    await streamed();
    yield "ne.";
  });
}

/** An agent that calls its tool once and answers. */
function working(middleware, { tool = finding(), lines = DONE } = {}) {
  const make = (streamed) =>
    createAgent({ model: thenDone(streamed, calling()), tools: [tool], middleware: [middleware()].flat() });
  return { make, lines, streams: true };
}

/** OpenAI's moderation, on a local server that flags any text with the secret in it. */
export async function moderation(options?) {
  const { url } = await startProvider(({ input }) => ({
    results: [{ flagged: SECRET.test(input), categories: { hate: true }, category_scores: {} }],
  }));
  const model = new ChatOpenAI({ apiKey: "none", configuration: { baseURL: url } });
  return langchain.openAIModerationMiddleware({ model, violationMessage: "Flagged.", ...options });
}

const redacting = (options = { applyToOutput: true }) => piiMiddleware("email", options);
const leaking = () => saying("Write to SEC", "RET@exam", "ple.com.");
const redactingAgent = () => createAgent({ model: leaking(), middleware: [redacting()] });
const REDACTED = ["answer: Write to [REDACTED_EMAIL]."];

const guarded = {
  "piiMiddleware on answers": { make: redactingAgent, lines: REDACTED },
  "piiMiddleware on answers, in an agent that is a node": {
    make: () => chain({ inner: redactingAgent().graph }),
    lines: REDACTED,
  },
  "piiMiddleware on answers, in an agent that a node makes": {
    make: () => chain({ outer: (state) => redactingAgent().invoke(state) }),
    lines: REDACTED,
  },
  "piiMiddleware on answers, in a factory's agent": { make: () => redactingAgent, lines: REDACTED },
  "piiMiddleware on answers, switched on by the context that a node gives": {
    make() {
      const agent = createAgent({ model: leaking(), middleware: [redacting({})] });
      return chain({ outer: (state) => agent.invoke(state, { context: { applyToOutput: true } }) });
    },
    lines: REDACTED,
  },
  "two piiMiddleware on an answer with thoughts and a call": {
    make() {
      const thought = { additional_kwargs: { reasoning_content: `Ask ${ADDRESS}.` } };
      const model = replying([`Asking ${ADDRESS} at 10.0.0.1.`, ...calling()], [thought, "Done."]);
      const middleware = [redacting(), piiMiddleware("ip", { applyToOutput: true })];
      return createAgent({ model, tools: [finding()], middleware });
    },
    lines: ["answer: Asking [REDACTED_EMAIL] at [REDACTED_IP].", ...DONE],
  },
  "piiMiddleware that blocks an answer": {
    make: () => createAgent({ model: leaking(), middleware: [redacting({ applyToOutput: true, strategy: "block" })] }),
    lines: [],
    fails: true,
  },
  "piiMiddleware on tools' results": working(() => redacting({ applyToToolResults: true }), {
    tool: finding(`Ask ${ADDRESS}.`),
    lines: ["find: Ask [REDACTED_EMAIL].", "answer: Done."],
  }),
  "openAIModerationMiddleware that ends the turn": {
    make: async () => createAgent({ model: leaking(), middleware: [await moderation()] }),
    lines: ["answer: Flagged."],
  },
  "openAIModerationMiddleware that replaces the answer": {
    make: async () => createAgent({ model: leaking(), middleware: [await moderation({ exitBehavior: "replace" })] }),
    lines: ["answer: Flagged."],
  },
  "openAIModerationMiddleware that ends the turn before another guard has run": {
    make: async () => createAgent({ model: leaking(), middleware: [redacting(), await moderation()] }),
    lines: ["answer: Flagged."],
  },
  "openAIModerationMiddleware that passes the answer": {
    make: async () => createAgent({ model: saying("Fine."), middleware: [await moderation()] }),
    lines: ["answer: Fine."],
  },
  "openAIModerationMiddleware on tools' results": {
    async make() {
      const middleware = [await moderation({ checkToolResults: true })];
      return createAgent({ model: replying(calling()), tools: [finding("SECRET")], middleware });
    },
    lines: ["find", "answer: Flagged."],
  },
};

const classifier = (answer) => RunnableLambda.from(() => answer);
const hidden = () => saying("SECRET");

const harmless = {
  "piiMiddleware on input": working(() => redacting({})),
  "openAIModerationMiddleware on input": {
    make: async (streamed) =>
      createAgent({ model: thenDone(streamed), middleware: [await moderation({ checkOutput: false })] }),
    lines: ["answer: Done."],
    streams: true,
  },
  "humanInTheLoopMiddleware on another tool": working(() =>
    langchain.humanInTheLoopMiddleware({ interruptOn: { pay: true } }),
  ),
  "piiRedactionMiddleware, which puts back what it kept from the model": {
    make() {
      const model = new ScriptedModel((messages) =>
        messages.at(-1).type === "tool" ? [messages.at(-1).text] : calling(),
      );
      const middleware = [langchain.piiRedactionMiddleware({ rules: { word: /Found/g } })];
      return createAgent({ model, tools: [finding()], middleware });
    },
    lines: ["find: Found.", "answer: Found."],
  },
  todoListMiddleware: working(() => langchain.todoListMiddleware()),
  dynamicSystemPromptMiddleware: working(() => langchain.dynamicSystemPromptMiddleware(() => "SECRET")),
  "the prompt caching of Anthropic and Bedrock": working(() =>
    [langchain.anthropicPromptCachingMiddleware, langchain.bedrockPromptCachingMiddleware].flatMap(
      (make) => make?.({ unsupportedModelBehavior: "ignore" }) ?? [],
    ),
  ),
  "summarizationMiddleware, in the middle of the turn": working(() =>
    langchain.summarizationMiddleware({ model: hidden(), trigger: { messages: 3 }, keep: { messages: 1 } }),
  ),
  contextEditingMiddleware: {
    make(streamed) {
      const edits = [new langchain.ClearToolUsesEdit({ trigger: { messages: 3 }, keep: { messages: 0 } })];
      const middleware = [langchain.contextEditingMiddleware({ edits })];
      const agent = createAgent({ model: thenDone(streamed, calling()), tools: [finding()], middleware });
      return chain({ inner: agent.graph });
    },
    lines: DONE,
    streams: true,
  },
  llmToolSelectorMiddleware: working(() =>
    langchain.llmToolSelectorMiddleware({ model: saying(...calling("extract", { tools: ["find"] })) }),
  ),
  toolEmulatorMiddleware: working(() => langchain.toolEmulatorMiddleware({ model: saying("Emulated.") }), {
    lines: ["find: Emulated.", "answer: Done."],
  }),
  "toolRetryMiddleware that gives up": working(
    () => langchain.toolRetryMiddleware({ maxRetries: 1, initialDelayMs: 1 }),
    { tool: failing, lines: ["find failed", "answer: Done."] },
  ),
  modelFallbackMiddleware: {
    make: (streamed) =>
      createAgent({
        model: replying([new Error("SECRET")]),
        middleware: [langchain.modelFallbackMiddleware(thenDone(streamed))],
      }),
    lines: ["answer: Done."],
    streams: true,
  },
  "modelRetryMiddleware that gives up": {
    make() {
      const model = replying([new Error("No way to postgres://me:SECRET@db")]);
      const agent = createAgent({ model, middleware: [langchain.modelRetryMiddleware({ maxRetries: 0 })] });
      return chain({ inner: agent.graph });
    },
    lines: ["answer: The agent could not get an answer from its model."],
    closedOnly: true,
  },
  "modelRetryMiddleware that gives up in its author's words": {
    make() {
      const middleware = [langchain.modelRetryMiddleware({ maxRetries: 0, onFailure: () => "Try later." })];
      return createAgent({ model: replying([new Error("SECRET")]), middleware });
    },
    lines: ["answer: Try later."],
  },
  modelCallLimitMiddleware: {
    ...working(() => langchain.modelCallLimitMiddleware({ runLimit: 1 })),
    lines: ["find: Found.", "answer: Model call limits exceeded: run level call limit reached with 1 model calls"],
    streams: false,
  },
  toolCallLimitMiddleware: {
    ...working(() => langchain.toolCallLimitMiddleware({ runLimit: 0, exitBehavior: "end" })),
    lines: ["find failed", "answer: Tool call limit reached: run limit exceeded (1/0 calls)."],
    streams: false,
  },
};

const newer = {
  toolErrorMiddleware: working(() => langchain.toolErrorMiddleware({ onError: () => "No." }), {
    tool: failing,
    lines: ["find failed", "answer: Done."],
  }),
  modelRefusalMiddleware: working(() => langchain.modelRefusalMiddleware()),
  "autoModeMiddleware that blocks a call": working(
    () =>
      langchain.autoModeMiddleware({ tools: ["find"], classifier: classifier({ nouls: { is_risky: { noul: 1 } } }) }),
    { lines: ["find failed", "answer: Done."] },
  ),
  modelRouterMiddleware: {
    make(streamed) {
      const choices = { only: { model: thenDone(streamed), criteria: "Any." } };
      const route = classifier({ choices: { model_route: { choice: "only" } } });
      const middleware = [langchain.modelRouterMiddleware({ choices, classifier: route })];
      return createAgent({ model: hidden(), middleware });
    },
    lines: ["answer: Done."],
    streams: true,
  },
  "a deep agent with its files, memory, skills and to-do list": {
    make: (streamed) =>
      deepagents.createDeepAgent({
        model: thenDone(streamed, calling()),
        tools: [finding()],
        memory: ["/AGENTS.md"],
        skills: ["/skills/"],
      }),
    lines: DONE,
    streams: true,
  },
  "a deep agent that moves a large result into a file": {
    make(streamed) {
      const tools = [finding(`${"line\n".repeat(20_000)}SECRET${"\nline".repeat(20_000)}`)];
      const graph = deepagents.createDeepAgent({ model: thenDone(streamed, calling()), tools });
      // The file is in the state, which `show` would send.
      return { graph, show: undefined, tools: { find: { summary: (result) => result.slice(0, 21) } } };
    },
    lines: ["find: Tool result too large", "answer: Done."],
    streams: true,
    closedOnly: true,
  },
  "the summarising of deepagents, with the agent's own model": {
    make(streamed) {
      // A model that has a config of its own, as one from `initChatModel` does, inherits the node's too.
      const model = thenDone(streamed, calling(), calling(), ["SECRET summary"]).withConfig({ tags: ["own"] });
      const options = { trigger: { type: "messages", value: 5 }, keep: { type: "messages", value: 2 } };
      const middleware = [
        deepagents.createSummarizationMiddleware({ backend: new deepagents.StateBackend(), ...options }),
      ];
      return { graph: deepagents.createDeepAgent({ model, tools: [finding()], middleware }), show: undefined };
    },
    lines: ["find", "find", "answer: Done."],
    streams: true,
    closedOnly: true,
  },
  "a deep agent whose sub-agent has piiMiddleware": {
    make() {
      const helper = { name: "helper", description: "Helps.", systemPrompt: "Help.", model: leaking() };
      const model = replying(calling("task", { description: "Go.", subagent_type: "helper" }), ["Done."]);
      const graph = deepagents.createDeepAgent({ model, subagents: [{ ...helper, middleware: [redacting()] }] });
      return { graph, subagents: true };
    },
    lines: ["task: Write to [REDACTED_EMAIL].", ...REDACTED, "answer: Done."],
  },
};

const own = (hooks) => createMiddleware({ name: "Own", ...hooks });
const rewritten = ({ messages }) => ({ messages: [new AIMessage({ id: messages.at(-1).id, content: "Final." })] });

const handMade = {
  "wrapToolCall that hides a key in a result": working(
    () =>
      own({
        async wrapToolCall(request, handler) {
          const { content, tool_call_id } = await handler(request);
          return new ToolMessage({ tool_call_id, content: content.replace("SECRET", "***") });
        },
      }),
    { tool: finding("key=SECRET"), lines: ["find: key=***", "answer: Done."] },
  ),
  "wrapToolCall that rescues a call": working(
    () =>
      own({
        wrapToolCall: (request, handler) =>
          handler(request).catch(() => new ToolMessage({ tool_call_id: request.toolCall.id, content: "Cached." })),
      }),
    { tool: failing, lines: ["find: Cached.", "answer: Done."] },
  ),
  "wrapModelCall that asks a judge first": working(() =>
    own({
      wrapModelCall: (request, handler) =>
        hidden()
          .invoke(request.messages)
          .then(() => handler(request)),
    }),
  ),
  "wrapModelCall that answers with a model of its own": {
    make: () =>
      createAgent({
        model: hidden(),
        middleware: [own({ wrapModelCall: ({ messages }) => saying("Other.").invoke(messages) })],
      }),
    lines: ["answer: Other."],
  },
  "a conditional edge that calls a model": {
    make(streamed) {
      const route = (to) => async () => (await hidden().invoke("?"), to);
      const inner = new StateGraph(MessagesAnnotation)
        .addNode("chat", asking(thenDone(streamed)))
        .addConditionalEdges(START, route("chat"))
        .addConditionalEdges("chat", route(END));
      return chain({ inner: inner.compile() });
    },
    lines: ["answer: Done."],
    streams: true,
  },
  "a node that calls pushMessage": {
    make(streamed) {
      const chat = (state) => {
        pushMessage(new AIMessage({ id: crypto.randomUUID(), content: "One moment." }));
        pushMessage(new HumanMessage({ id: crypto.randomUUID(), content: "Go on." }));
        return asking(thenDone(streamed))(state);
      };
      return chain({ inner: chain({ chat }) });
    },
    lines: ["answer: One moment.", "answer: Done."],
  },
  "a hook that rewrites the answer": {
    make: () => createAgent({ model: saying("Draft."), middleware: [own({ afterModel: rewritten })] }),
    lines: ["answer: Final."],
  },
  "a node that removes the answer and gives another": {
    make: () =>
      chain({
        chat: asking(saying("Draft.")),
        review: ({ messages }) => ({
          messages: [new RemoveMessage({ id: messages.at(-1).id }), new AIMessage("Final.")],
        }),
      }),
    lines: ["answer: Final."],
  },
  "the rule hold, and a node that rewrites the answer": {
    make: () => ({ graph: chain({ chat: asking(hidden()), review: rewritten }), hold: true }),
    lines: ["answer: Final."],
  },
  "the rule hold, and a hook that refuses the answer after the agent": {
    make() {
      const hook = () => ({ messages: [new AIMessage("Refused.")], jumpTo: "end" });
      const middleware = [own({ afterAgent: { hook, canJumpTo: ["end"] } })];
      const model = replying(["Looking.", ...calling()], ["SECRET"]);
      return { graph: createAgent({ model, tools: [finding()], middleware }), hold: true };
    },
    lines: ["answer: Looking.", "find: Found.", "answer: Refused."],
  },
};

/**
 * Each story is `[name, { make, lines, streams, fails, closedOnly }]`.
 * - `make(streamed)` resolves to a graph with its rules, which show every result. Call it inside a test.
 * - `lines` is what the turn shows, as `storyLines` writes it.
 * - With `streams`, the last answer awaits `streamed()` after its first token, "Do".
 * - With `fails`, the run fails. With `closedOnly`, an open graph would show more.
 */
export const STORIES = Object.entries({ ...guarded, ...harmless, ...(HAS.richReviews && newer), ...handMade }).map(
  ([name, story]) => {
    async function make(streamed = async () => {}) {
      const made = await story.make(streamed);
      return Object.assign({ show: "all" }, Object.getPrototypeOf(made) === Object.prototype ? made : { graph: made });
    }
    return [name, { ...story, make }];
  },
);

/** The transcript without the user's messages: a line for each text, and for each call with its result. */
export function storyLines(messages) {
  return messages.flatMap(({ kind, channel, text, name, status, summary }) => {
    if (kind === "text") return `${channel}: ${text}`;
    if (kind !== "tool") return [];
    if (status !== "ok") return `${name} ${status === "error" ? "failed" : status}`;
    return summary === undefined ? name : `${name}: ${summary}`;
  });
}
