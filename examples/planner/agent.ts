import { setTimeout as sleep } from "node:timers/promises";
import { createDeepAgent } from "deepagents";
import { todoListMiddleware, tool } from "langchain";
import * as z from "zod";
import { modelOr } from "../model.ts";
import { recall, remember } from "./memory.ts";
import { setReminder } from "./reminders.ts";
import { planning, scouting } from "./script.ts";

const PLACES = {
  sights: ["the old town, best before ten", "the castle hill at sunset", "the river walk, about two hours"],
  food: ["the covered market, for lunch", "The Green Table, all vegetarian", "The Harbour Grill, for fish"],
};

const findPlaces = tool(
  async ({ kind }, { signal }) => {
    await sleep(400, undefined, { signal });
    return { places: PLACES[kind] };
  },
  {
    name: "find_places",
    description: "Sights or places to eat in a city.",
    schema: z.object({ city: z.string(), kind: z.enum(["sights", "food"]) }),
  },
);

const scout = (kind: keyof typeof PLACES, description: string) => ({
  name: kind,
  description,
  systemPrompt: `${description} Look them up, write them to /${kind}.md, and report in a few sentences.`,
  model: modelOr(scouting(kind)),
  tools: [findPlaces],
});

// The agent is given no store, so it gets the server's.
export const agent = createDeepAgent({
  name: "planner",
  model: modelOr(planning),
  systemPrompt: `You plan city breaks. Keep a to-do list, and send the sub-agents "sights" and "food" out at the same time.
Write the plan to /plan.md. When users tell you something lasting about themselves, remember it.
Set a reminder when you are asked for one, and pass it on when it is due.`,
  tools: [remember, setReminder],
  subagents: [scout("sights", "Finds things to see in a city."), scout("food", "Finds places to eat in a city.")],
  middleware: [todoListMiddleware(), recall],
});
