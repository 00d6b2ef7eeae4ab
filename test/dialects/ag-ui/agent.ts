import { HttpAgent } from "@ag-ui/client";
import { EventSchema } from "@ag-ui/core/schemas";
import { expect, onTestFinished } from "vitest";
import { startGateway } from "../../support/pods.ts";

/** The real client on a graph named "agent". It verifies every stream, and each event is also held against the schema. */
export function agentOn(url, options?) {
  const agent = new HttpAgent({ url: `${url}/ag-ui/agent`, threadId: "chat", ...options });
  const events = [];
  const invalid = [];
  agent.subscribe({
    onEvent({ event }) {
      events.push(event);
      if (!EventSchema.safeParse(event).success) invalid.push(event);
    },
  });
  onTestFinished(() => {
    agent.abortRun();
    expect(invalid).toEqual([]);
  });
  const lines = () => linesOf(agent.messages);
  /** Resolves with the run's last event. */
  const go = (parameters?) => agent.runAgent(parameters).then(() => events.at(-1));
  return Object.assign(agent, {
    gateway: url,
    events,
    lines,
    go,
    of: (type) => events.filter((event) => event.type === type),
    shows: (line) => expect.poll(lines).toContain(line),
    say(content, parameters?) {
      agent.addMessage({ id: crypto.randomUUID(), role: "user", content });
      return go(parameters);
    },
    stop: async () => (await fetch(`${url}/ag-ui/threads/chat/stop`, { method: "POST", ...options })).json(),
    /** Checks that the streams have left the client with what a new one loads. */
    async expectReloadToAgree(to = url) {
      const reloaded = agentOn(to, options);
      await reloaded.go();
      const essence = ({ messages, state }) => [messages.map(({ metadata: _, ...message }) => message), state];
      expect(essence(agent)).toEqual(essence(reloaded));
    },
  });
}

export async function agentWith(agent, options?) {
  return agentOn((await startGateway({ agent }, options)).url);
}

/** A sub-agent's lines are indented. */
export function linesOf(messages) {
  return messages.map(({ role, content, toolCalls = [], activityType, subagentRunId }) => {
    const calls = toolCalls.map((call) => `${call.function.name}(${call.function.arguments})`);
    const said = typeof content === "object" ? JSON.stringify(content) : content;
    return `${subagentRunId ? "  " : ""}${activityType ?? role}: ${[said, ...calls].filter(Boolean).join(" ")}`;
  });
}
