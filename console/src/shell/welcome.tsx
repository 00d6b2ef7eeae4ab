import { nanoid } from "nanoid";
import { useState, type ReactNode } from "react";
import { useClient } from "threadwire/react";
import logo from "../logo.svg";
import { usePrompts } from "../parts/prompts.tsx";
import { Composer } from "../dock/composer.tsx";
import { changeGraph } from "../dock/drafts.ts";
import { Waiting } from "../dock/waiting.tsx";
import { wordsOf, type Content } from "../messages/content.ts";
import { StatusBar } from "../thread/status-bar.tsx";
import { goTo } from "./route.ts";
import { recall, remember, useDesk } from "./storage.ts";

const TIPS = [
  ["Leave in mid-answer", "Reload, or go offline. The run goes on, and you miss nothing."],
  ["Keep typing", "What you send while it answers waits in a queue that you can edit."],
  ["Change the past", "Edit a message or regenerate an answer. Every branch is kept."],
];

/** A thread comes to exist with its first message. */
export function Welcome({ graphs, menu }: { graphs: string[]; menu: ReactNode }) {
  const client = useClient();
  const desk = useDesk();
  const { report } = usePrompts();
  const [wanted, setWanted] = useState(() => recall("localStorage", "graph"));
  const graph = graphs.includes(wanted) ? wanted : (graphs[0] ?? "");

  const start = (content: Content) => {
    const thread_id = nanoid();
    const words = Array.from(wordsOf(content).replace(/\s+/g, " "));
    const title = words.slice(0, 80).join("") + (words.length > 80 ? "…" : "");
    // Commands for one thread take effect in order, so nothing need wait here.
    report(client.create({ thread_id, graph, title }));
    void client.thread(thread_id).send(content);
    goTo(thread_id);
  };
  const choose = (name: string) => {
    changeGraph(desk, graph, name);
    remember("localStorage", "graph", name);
    setWanted(name);
  };

  return (
    <main className="page">
      <header className="page-header bare">{menu}</header>
      <div className="welcome">
        <div className="column">
          <img src={logo} alt="" width="44" height="44" />
          <h1>Start a thread</h1>
          <fieldset className="graphs">
            <legend className="unseen">Graph</legend>
            {graphs.map((name) => (
              <label key={name}>
                <input
                  className="unseen"
                  type="radio"
                  name="graph"
                  checked={name === graph}
                  onChange={() => choose(name)}
                  // Arrow keys click too, with no detail, and must keep the focus here.
                  onClick={({ detail }) => detail > 0 && document.querySelector("textarea")?.focus()}
                />
                {name}
              </label>
            ))}
          </fieldset>
          <Waiting />
          <Composer draft="" graph={graph} send={start} />
          <ul className="tips">
            {TIPS.map(([title, text]) => (
              <li key={title}>
                <b>{title}</b>
                {text}
              </li>
            ))}
          </ul>
        </div>
      </div>
      <StatusBar />
    </main>
  );
}
