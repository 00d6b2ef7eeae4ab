import { useEffect, useRef, useState } from "react";
import { Structured } from "../forms/structured.tsx";
import { parseFields, type Fields } from "../parts/data.tsx";
import { Problem, TextArea, useSaving } from "../parts/editor.tsx";
import { IconButton } from "../parts/icon.tsx";
import { ignoreSecondClick, isPress, isTouchScreen } from "../parts/presses.ts";
import { useDesk, useKept } from "../shell/storage.ts";
import { contentOf, type Content } from "../messages/content.ts";
import { AttachButton, Previews, useAttachments, useDrops } from "./attachments.tsx";
import { inputDraft, separateText, textDraft } from "./drafts.ts";
import { useGraphInput } from "./input-schema.ts";

interface Props {
  /** The thread whose draft this is. */
  draft: string;
  graph: string;
  send: (content: Content) => void;
  /** Given while a run is active or queued. */
  stop?: (() => void) | undefined;
  /** The gateway has refused text for this graph. */
  textless?: boolean;
  /** An approval waits, and needs the room that a form would take. */
  paused?: boolean;
}

export function Composer({ draft, graph, send, stop, textless = false, paused = false }: Props) {
  const { takesText, names, form } = useGraphInput(graph);
  const [text, setText] = useKept("localStorage", textDraft(draft));
  const [input, setInput] = useKept("localStorage", inputDraft(draft));
  const [usual, setUsual] = useKept("localStorage", `json ${graph}`);
  const [choices, setChoices] = useState(new Map<string, boolean>());
  const chosen = choices.get(graph);
  const setChosen = (structured: boolean) => setChoices(new Map(choices).set(graph, structured));
  const [round, setRound] = useState(0);
  const attached = useAttachments(textDraft(draft));
  const files = takesText ? attached.files : [];
  const [unfolded, setUnfolded] = useState(false);
  if (unfolded && !paused) setUnfolded(false);
  const { problem, attempt } = useSaving();
  const structured = !takesText || (chosen ?? (textless || input !== "" || usual !== ""));

  const desk = useDesk();
  const typed = useRef("");
  const besideForm = takesText && form !== undefined;
  useEffect(() => {
    if (besideForm && input !== typed.current) separateText(desk, draft);
  }, [besideForm, input]);

  const attach = (added: File[]) =>
    attempt(() => {
      if (!takesText) throw new Error("This graph takes no messages, and so no files.");
      attached.add(added);
    });
  const dropping = useDrops(attach);
  const writeInput = (next: string) => {
    setChosen(true);
    setInput((typed.current = next));
  };
  const toggle = () => {
    // JSON that was begun in the message box goes along.
    if (!structured && !input && text.trimStart().startsWith("{")) {
      setInput(text);
      setText("");
    }
    setChosen(!structured);
  };

  const sendWithFiles = (words: string, fields?: Fields) => {
    send(contentOf(words, files, fields));
    if (takesText) attached.setFiles([]);
    setUsual(fields ? "yes" : "");
    if (!fields) return;
    writeInput("");
    setRound(round + 1);
  };
  const sendText = (fields?: Fields) => {
    sendWithFiles(text, fields);
    setText("");
  };

  const previews = <Previews files={files} remove={(at) => attached.setFiles(files.toSpliced(at, 1))} />;
  const attachButton = takesText && <AttachButton attach={attach} />;
  const stopButton = stop && <IconButton className="round stop" icon="stop" label="Stop" onClick={stop} />;
  const toggleButton = takesText && (
    <IconButton
      icon="braces"
      label={form ? "Give the graph's other input" : "Write the input as JSON"}
      aria-pressed={structured}
      onClick={toggle}
    />
  );
  const prompt = stop ? "Add to the queue" : `Message ${graph}`;

  if (structured && form && paused && !unfolded) {
    return (
      <div className="composer folded" onClickCapture={ignoreSecondClick}>
        <button className="quiet" onClick={() => setUnfolded(true)}>
          Queue another input
        </button>
        {stopButton}
      </div>
    );
  }
  if (structured && form) {
    const save = (value: unknown) => {
      const fields = parseFields(JSON.stringify(value));
      return takesText ? sendText(fields) : sendWithFiles("", fields);
    };
    const mayOmit =
      form.kind === "group" && form.members.some(([, { optional, kind }]) => optional && kind !== "checkbox");
    return (
      <div className="composer with-form" onClickCapture={ignoreSecondClick}>
        {previews}
        {takesText && (
          <div className="beside">
            {attachButton}
            <TextArea
              aria-label="Message"
              placeholder={prompt}
              value={text}
              onChange={({ target }) => setText(target.value)}
            />
            {toggleButton}
          </div>
        )}
        {draft !== "" && mayOmit && (
          <small className="muted">A field that is left out may keep its value from the last run.</small>
        )}
        <Structured
          key={`${graph} ${round}`}
          label="Input"
          action={stop ? "Queue" : "Send"}
          form={form}
          text={input}
          setText={writeInput}
          save={save}
        >
          {stopButton}
        </Structured>
        <Problem>{problem}</Problem>
      </div>
    );
  }

  const example: Fields = names.length > 0 ? Object.fromEntries(names.map((name) => [name, "…"])) : { topic: "bees" };
  const ready = structured ? input.trim() !== "" : text.trim() !== "" || files.length > 0;
  return (
    <form
      className="composer"
      data-dropping={dropping}
      onClickCapture={ignoreSecondClick}
      onSubmit={(event) => {
        event.preventDefault();
        if (ready) attempt(() => (structured ? sendWithFiles("", parseFields(input)) : sendText()));
        event.currentTarget.querySelector("textarea")!.focus();
      }}
    >
      {previews}
      {attachButton}
      <TextArea
        aria-label="Message"
        // On a phone, the keyboard would cover the thread that was just opened.
        autoFocus={!isTouchScreen()}
        json={structured}
        placeholder={structured ? `The graph's input, such as ${JSON.stringify(example)}` : prompt}
        value={structured ? input : text}
        onChange={({ target }) => (structured ? writeInput : setText)(target.value)}
        onKeyDown={(event) => isPress(event, "Escape") && stop?.()}
        onPaste={(event) => {
          // Office programs copy a picture of the text along with it.
          const { files: pasted, types } = event.clipboardData;
          if (pasted.length === 0 || (types.includes("text/plain") && types.includes("text/html"))) return;
          event.preventDefault();
          attach([...pasted]);
        }}
      />
      {toggleButton}
      {stopButton}
      <IconButton className="round primary" type="submit" icon="up" label={stop ? "Queue" : "Send"} disabled={!ready} />
      <Problem>{problem}</Problem>
    </form>
  );
}
