import { memo } from "react";
import type { Message, MessageOf } from "threadwire/client";
import { useChildIds, useClient, useMessage } from "threadwire/react";
import { CopyButton } from "../parts/copy.tsx";
import { isFields } from "../parts/data.tsx";
import { IconButton } from "../parts/icon.tsx";
import { ignoreSecondClick } from "../parts/presses.ts";
import { usePrompts } from "../parts/prompts.tsx";
import { Markdown } from "../text/markdown.tsx";
import { useSender } from "../thread/people.ts";
import { useKeepInView } from "../thread/scrolling.ts";
import { Bubble } from "./bubble.tsx";
import { AgentCard, ApprovalCard, CustomCard, Thought, ToolCard, UnknownOutcome } from "./cards.tsx";
import { EditBox, useEditing } from "./edits.tsx";
import { Files } from "./files.tsx";
import { useFork } from "./fork.ts";

interface Props<Kind extends Message["kind"] = Message["kind"]> {
  thread: string;
  message: MessageOf<Kind>;
}

const CUT_OFF = { length: "Cut off at the model's length limit", content_filter: "Cut off by the provider's filter" };

export const MessageRow = memo(function MessageRow({ thread, id }: { thread: string; id: string }) {
  const message = useMessage(thread, id);
  if (!message) return null;
  const kind = message.kind === "text" ? message.channel : message.kind === "file" ? "made" : message.kind;
  return (
    <article className={`message ${kind}`} data-place={id}>
      {message.kind === "user" ? (
        <UserMessage thread={thread} message={message} />
      ) : message.kind === "text" && message.channel === "answer" ? (
        <Answer thread={thread} message={message} />
      ) : message.kind === "file" ? (
        <MadeFile thread={thread} message={message} />
      ) : (
        <>
          {message.kind === "tool" && <Call thread={thread} message={message} />}
          {message.kind === "approval" && <ApprovalCard approval={message} />}
          {message.kind === "custom" && <CustomCard event={message} />}
          {message.kind === "text" && <Thought message={message} />}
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

function Call({ thread, message }: Props<"tool">) {
  const inside = useChildIds(thread, message.id);
  const blocks: unknown[] = Array.isArray(message.summary) ? message.summary : [];
  return (
    <>
      {inside.length === 0 ? (
        <ToolCard call={message} />
      ) : (
        <AgentCard thread={thread} call={message} inside={inside}>
          {inside.map((id) => (
            <MessageRow key={id} thread={thread} id={id} />
          ))}
        </AgentCard>
      )}
      {message.interrupted && <UnknownOutcome />}
      <Files thread={thread} blocks={blocks.filter(isFields).filter(({ type }) => type === "attachment")} />
    </>
  );
}

function UserMessage({ thread, message }: Props<"user">) {
  const [editing, edit] = useEditing(thread, message.id);
  const sender = useSender(message);
  if (editing) return <EditBox thread={thread} id={message.id} />;
  return (
    <>
      {sender && <small className="sender">{sender}</small>}
      <Bubble thread={thread} sent={message} />
      <div className="actions">
        {message.merged_from && <span className="chip">Sent in mid-run</span>}
        <IconButton className="rewinds" icon="edit" label="Edit" onClick={() => edit("message", message)} />
        <Switcher thread={thread} message={message} />
      </div>
    </>
  );
}

function Answer({ thread, message }: Props<"text">) {
  const { text, status, finish_reason, citations } = message;
  return (
    <>
      <Markdown text={text} streaming={status === "streaming"} citations={citations} />
      <div className="actions">
        {status === "partial" && <span className="chip">Cut short</span>}
        {finish_reason && <span className="chip warning">{CUT_OFF[finish_reason]}</span>}
        <Switcher thread={thread} message={message} />
        {status !== "streaming" && <CopyButton label="Copy" text={text} />}
        <Regenerate thread={thread} message={message} />
      </div>
    </>
  );
}

/** A picture or other file that the model made. */
function MadeFile({ thread, message }: Props<"file">) {
  return (
    <>
      <Files thread={thread} blocks={[{ ...message, type: "attachment" }]} />
      <div className="actions">
        <Switcher thread={thread} message={message} />
        <Regenerate thread={thread} message={message} />
      </div>
    </>
  );
}

function Regenerate({ thread, message: { id, parent_id } }: Props) {
  const fork = useFork(thread);
  const { report } = usePrompts();
  if (parent_id !== undefined) return null;
  return (
    <IconButton
      className="rewinds"
      icon="redo"
      label="Regenerate"
      onClickCapture={ignoreSecondClick}
      onClick={() => report(fork(id), "Not regenerated.")}
    />
  );
}

function Switcher({ thread, message: { id, alternatives } }: Props) {
  const client = useClient();
  const { report } = usePrompts();
  const keepInView = useKeepInView();
  if (!alternatives) return null;
  const { index, ids } = alternatives;
  const step = (to: string | undefined) => ({
    disabled: to === undefined,
    onClick: () => report(keepInView(id, to!, client.thread(thread).switch(to!)), "The branch was not switched."),
  });
  return (
    <span className="switcher" data-place={`fork ${ids[0]}`}>
      <IconButton icon="left" label="Previous branch" {...step(ids[index - 1])} />
      {index + 1} / {ids.length}
      <IconButton icon="right" label="Next branch" {...step(ids[index + 1])} />
    </span>
  );
}
