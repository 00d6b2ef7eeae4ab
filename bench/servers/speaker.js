// What stands in for the graph in the rows that have none: it says each token when it is due.
import { setTimeout as sleep } from "node:timers/promises";
import { dueAt, now, token } from "../tokens.js";
import { answer } from "./agent.js";

/** `voiceOf(stream)` gives the function that sends a token of that stream. */
export function speakThrough(voiceOf) {
  answer("say", (stream, index) => void voiceOf(stream)(token(index)));
  answer("speak", async (plan) => {
    const voices = plan.streams.map(voiceOf);
    let time = now();
    for (let index = 0; index < plan.tokens; index++) {
      const text = token(index);
      for (let stream = 0; stream < voices.length; stream++) {
        const due = dueAt(plan, stream, index);
        while (time < due && (time = now()) < due) await sleep(due - time);
        voices[stream](text);
      }
    }
  });
}
