import { useEffect, useState } from "react";
import type { Message } from "threadwire/client";
import { useClient, useThreadState } from "threadwire/react";
import { wordsOf } from "../messages/content.ts";
import { gistOf } from "../parts/data.tsx";
import { usePrompts } from "../parts/prompts.tsx";
import { wordsFor } from "../parts/refusals.ts";
import { readTree, type Branch } from "./tree.ts";

export function Branches({ id }: { id: string }) {
  const client = useClient();
  const { report } = usePrompts();
  const [tree, setTree] = useState<Branch[] | Error>();
  // The tree changes when a run starts or ends, when a branch gets its first message, and with a switch.
  const version = useThreadState(id, ({ view }) => [
    view?.run?.run_id,
    view?.status,
    view?.messages.findLast((message) => message.alternatives)?.id,
  ]);
  useEffect(() => {
    let wanted = true;
    const show = (read: Branch[] | Error) => wanted && setTree(read);
    readTree(client, id).then(show, show);
    return () => void (wanted = false);
  }, [client, id, version]);

  if (!tree) return <p className="muted">Reading the branches…</p>;
  if (tree instanceof Error) return <p className="problem">{wordsFor(tree)}</p>;
  const list = (branches: Branch[]) => (
    <ul>
      {branches.map(({ messages, current, children }) => (
        <li key={messages[0]!.id} data-current={current}>
          <button
            aria-current={current}
            onClick={() => current || report(client.thread(id).switch(messages[0]!.id), "The branch was not switched.")}
          >
            <span>{lineOf(messages[0]!)}</span>
            <small>
              {messages.length} {messages.length === 1 ? "message" : "messages"}
              {current && children.length === 0 && <b> · you are here</b>}
            </small>
          </button>
          {children.length > 0 && list(children)}
        </li>
      ))}
    </ul>
  );
  return (
    <div className="tree">
      {list(tree)}
      {tree.length < 2 && !tree[0]?.children.length && (
        <p className="muted">Edit a message or regenerate an answer to start another branch.</p>
      )}
    </div>
  );
}

function lineOf(message: Message): string {
  if (message.kind === "user") return `You: ${wordsOf(message).slice(0, 200)}`;
  if (message.kind === "text") return gistOf(message.text) || "An answer";
  if (message.kind === "approval") return "An approval";
  return message.name || "A file";
}
