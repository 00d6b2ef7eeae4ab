import { AIMessage, type BaseMessage } from "@langchain/core/messages";
import { spoken } from "../model.ts";
import { toolCalls, type Piece, type Script } from "../scripted-model.ts";
import { KNOWN } from "./memory.ts";
import { DUE } from "./reminders.ts";

// These scripts stand in for a model when there is no API key.

const STEPS = ["Find things to see", "Find places to eat", "Write the plan"];
const HELP =
  'I plan city breaks. Try "I am vegetarian", and then, in a new thread, "Plan a weekend in Lisbon". Or "Remind me in 10 seconds to pack".';
const SECONDS: Record<string, number> = { second: 1, minute: 60, hour: 3600, day: 86_400 };

/** The last request, the results of the tools called since, and how many rounds of calls those took. */
function turnOf(messages: BaseMessage[]) {
  const asked = messages.findLastIndex(({ type }) => type === "human");
  const since = messages.slice(asked + 1);
  return {
    request: messages[asked]?.text ?? "",
    results: since.filter(({ type }) => type === "tool"),
    round: since.filter((message) => AIMessage.isInstance(message) && message.tool_calls?.length).length,
  };
}

const cityIn = (text: string) => /\b(?:in|to) (\p{Lu}\p{L}+(?: \p{Lu}\p{L}+)*)/u.exec(text)?.[1];
const todos = (...statuses: string[]) => ({
  name: "write_todos",
  args: { todos: STEPS.map((content, index) => ({ content, status: statuses[index] })) },
});

export const planning: Script = async function* (messages, signal) {
  const { request, results, round } = turnOf(messages);
  const known = messages[0]?.text.split(KNOWN)[1]?.match(/(?<=^- ).*/gm) ?? [];
  const fact = /\bI(?: am|'m|’m| like| love| prefer| hate) [^.!?]+/i.exec(request)?.[0];

  if (request.startsWith(DUE)) {
    yield* spoken(`You asked me to remind you: **${request.slice(DUE.length).trim()}**.`, signal);
  } else if (/\bremind me\b/i.test(request)) {
    yield* remind(request, results, signal);
  } else if (/\b(plan|go on|continue)\b/i.test(request)) {
    const requests = messages.filter(({ type }) => type === "human");
    const city = requests.map(({ text }) => cityIn(text)).findLast(Boolean) ?? "Lisbon";
    yield* plan(city, known, results, round, signal);
  } else if (/know|remember/i.test(request) && !fact) {
    const told = known.map((each) => `- ${each}`).join("\n");
    yield* spoken(told ? `You have told me:\n\n${told}` : `Nothing yet. ${HELP}`, signal);
  } else if (fact && round === 0) {
    yield toolCalls({
      name: "remember",
      args: { topic: /vegan|vegetarian/i.test(fact) ? "diet" : fact.slice(0, 100), fact },
    });
  } else {
    yield* spoken(fact ? "I will keep that in mind, in this thread and in any other." : HELP, signal);
  }
};

async function* remind(request: string, [result]: BaseMessage[], signal?: AbortSignal): AsyncIterable<Piece> {
  const [when, count, unit] = / in (\d+|an?) (second|minute|hour|day)s?/i.exec(request) ?? [];
  if (!when) return yield* spoken('Tell me when, as in "Remind me in 10 seconds to pack".', signal);
  const about =
    request
      .replace(when, "")
      .replace(/^.*?remind me(?: to| of| about)?|[.!?]$/gi, "")
      .trim() || "it is time";
  const seconds = (Number(count) || 1) * SECONDS[unit!.toLowerCase()]!;
  if (!result) return yield toolCalls({ name: "set_reminder", args: { about, seconds } });
  yield* spoken(`I will remind you${when}, even if you close this page.`, signal);
}

async function* plan(
  city: string,
  known: string[],
  results: BaseMessage[],
  round: number,
  signal?: AbortSignal,
): AsyncIterable<Piece> {
  const said = known.length > 0 ? ` The traveller has said: ${known.join("; ")}.` : "";
  const task = (subagent_type: string, what: string) => ({
    name: "task",
    args: { subagent_type, description: `Find ${what} in ${city}.${said}` },
  });
  const reports = results.filter(({ name }) => name === "task").map(({ text }) => text);
  const content = `# A weekend in ${city}\n\n${reports.join("\n\n")}\n`;
  const calls = [
    [todos("in_progress", "in_progress", "pending")],
    [task("sights", "things to see"), task("food", "places to eat")],
    [todos("completed", "completed", "in_progress")],
    [{ name: "write_file", args: { file_path: "/plan.md", content } }],
    [todos("completed", "completed", "completed")],
  ][round];
  if (calls) return yield toolCalls(...calls);
  const recalled = known.length > 0 ? ` I kept in mind what you told me: “${known.join("”, “")}”.` : "";
  yield* spoken(
    `Your weekend in **${city}** is planned, with sights for each morning and a table for each evening. It is all in \`/plan.md\`.${recalled}`,
    signal,
  );
}

export function scouting(kind: string): Script {
  return async function* (messages, signal) {
    const { request, results, round } = turnOf(messages);
    const city = cityIn(request) ?? "Lisbon";
    if (round === 0) return yield toolCalls({ name: "find_places", args: { city, kind } });
    const { places } = JSON.parse(results[0]!.text) as { places: string[] };
    const fitting = places.filter((place) => !(/vegan|vegetarian/i.test(request) && place.includes("fish")));
    const list = fitting.map((place) => `- ${place}`).join("\n");
    if (round === 1)
      return yield toolCalls({ name: "write_file", args: { file_path: `/${kind}.md`, content: `${list}\n` } });
    yield* spoken(
      `For ${kind} in ${city}, these are worth the time:\n\n${list}\n\nAll are within half an hour's walk of the centre, so any two of them fit into one day.`,
      signal,
    );
  };
}
