import { memo, useState } from "react";
import { ProtocolError, type Message, type MessageOf } from "threadwire/client";
import { useClient, useMessage } from "threadwire/react";
import { brief, Data, pretty } from "../parts/data.tsx";
import { Editor } from "../parts/editor.tsx";
import { Fold } from "../parts/fold.tsx";
import { IconButton } from "../parts/icon.tsx";
import { Markdown } from "../parts/markdown.tsx";
import { usePrompts } from "../parts/prompts.tsx";
import { ApprovalCard, CustomCard, ToolCard } from "./cards.tsx";
import { contentOf, type Content } from "./composer.tsx";

interface Props<Kind extends Message["kind"] = Message["kind"]> {
  thread: string;
  message: MessageOf<Kind>;
}

export const MessageRow = memo(function MessageRow({ thread, id }: { thread: string; id: string }) {
  const message = useMessage(thread, id);
  if (!message) return null;
  const kind = message.kind === "text" ? message.channel : message.kind;
  return (
    <article className={`message ${kind}`} data-place={id}>
      {message.kind === "user" ? (
        <UserMessage thread={thread} message={message} />
      ) : message.kind === "text" && message.channel === "answer" ? (
        <Answer thread={thread} message={message} />
      ) : (
        <>
          <Card message={message} />
          {message.alternatives && (
            <div className="actions">
              <Switcher thread={thread} message={message} />
            </div>
          )}
        </>
      )}
    </article>
  );
});

function Card({ message }: { message: Exclude<Message, { kind: "user" }> }) {
  if (message.kind === "tool") return <ToolCard call={message} />;
  if (message.kind === "approval") return <ApprovalCard approval={message} />;
  if (message.kind === "custom") return <CustomCard event={message} />;
  const summary = (
    <>
      <b>{message.status === "streaming" ? "Thinking" : "Thought"}</b>
      <span className="gist">{brief(message.text)}</span>
    </>
  );
  return (
    <Fold className="line" summary={summary}>
      <p className="plain">{message.text}</p>
    </Fold>
  );
}

function UserMessage({ thread, message }: Props<"user">) {
  const [editing, setEditing] = useState(false);
  const fork = useFork(thread, message.id);
  const { text, input } = message;
  if (editing) {
    const save = async (next: string) => setEditing(!(await fork(contentOf(next, input !== undefined))));
    return (
      <Editor
        label="Edit the message"
        action="Send"
        initial={input ? pretty(input) : text}
        json={input !== undefined}
        save={save}
        cancel={() => setEditing(false)}
      />
    );
  }
  return (
    <>
      <div className="bubble">
        {text ? <p className="plain">{text}</p> : <Data value={input} />}
        {text && input && (
          <Fold className="line" summary="Input">
            <Data value={input} />
          </Fold>
        )}
      </div>
      <div className="actions">
        <IconButton className="rewinds" icon="edit" label="Edit" onClick={() => setEditing(true)} />
        <Switcher thread={thread} message={message} />
      </div>
    </>
  );
}

function Answer({ thread, message }: Props<"text">) {
  const fork = useFork(thread, message.id);
  const { report } = usePrompts();
  const [copied, setCopied] = useState(false);
  const { text, status } = message;
  return (
    <>
      <Markdown text={text} streaming={status === "streaming"} />
      <div className="actions">
        {status === "partial" && <span className="chip">Cut short</span>}
        <Switcher thread={thread} message={message} />
        {status !== "streaming" && isSecureContext && (
          <IconButton
            icon={copied ? "check" : "copy"}
            label="Copy"
            onBlur={() => setCopied(false)}
            onClick={() => report(navigator.clipboard.writeText(text).then(() => setCopied(true)))}
          />
        )}
        <IconButton className="rewinds" icon="redo" label="Regenerate" onClick={() => report(fork())} />
      </div>
    </>
  );
}

function Switcher({ thread, message: { alternatives } }: Props) {
  const client = useClient();
  const { report } = usePrompts();
  if (!alternatives) return null;
  const { index, ids } = alternatives;
  const step = (to: string | undefined) => ({
    disabled: to === undefined,
    onClick: () => report(client.switch({ thread_id: thread, message_id: to! })),
  });
  return (
    <span className="switcher" data-place={`fork ${ids[0]}`}>
      <IconButton icon="left" label="Previous branch" {...step(ids[index - 1])} />
      {index + 1} / {ids.length}
      <IconButton icon="right" label="Next branch" {...step(ids[index + 1])} />
    </span>
  );
}

/** Starts a branch at the message, asking first if that leaves a side effect behind. Resolves with whether it did. */
export function useFork(thread: string, message: string): (content?: Content) => Promise<boolean> {
  const client = useClient();
  const { confirm } = usePrompts();
  return async (content) => {
    try {
      await client.thread(thread).fork(message, content);
    } catch (error) {
      if (!(error instanceof ProtocolError) || error.code !== "confirmation_required") throw error;
      const names = new Set((error.details!.calls as { name: string }[]).map(({ name }) => name));
      const detail = `This branch has called ${[...names].join(", ")}. A new branch does not undo that, and may do it again.`;
      if (!(await confirm({ title: "Leave a side effect behind?", detail, action: "Branch anyway" }))) return false;
      await client.thread(thread).fork(message, { ...content, confirm: true });
    }
    return true;
  };
}
