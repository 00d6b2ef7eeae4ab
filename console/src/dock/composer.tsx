import { useEffect, useRef, useState } from "react";
import { Structured } from "../forms/structured.tsx";
import { parseFields, type Fields } from "../parts/data.tsx";
import { Problem, TextArea, useSaving } from "../parts/editor.tsx";
import { IconButton } from "../parts/icon.tsx";
import { ignoreSecondClick, isPress, isTouchScreen } from "../parts/presses.ts";
import { useDesk, useKept } from "../shell/storage.ts";
import { contentOf, type Content } from "../messages/content.ts";
import { Previews, useAttachments, useDrops } from "./attachments.tsx";
import { inputDraft, separateText, textDraft } from "./drafts.ts";
import { useGraphInput } from "./input-schema.ts";

interface Props {
  /** The thread whose draft this is. */
  draft: string;
  graph: string;
  /** Gives the thread to store files with. `send` is then told which that was. */
  holder: () => Promise<string>;
  send: (content: Content, holder?: string) => void;
  /** Given while a run is active or queued. */
  stop?: (() => void) | undefined;
  /** The gateway has refused text for this graph. */
  textless?: boolean;
}

export function Composer({ draft, graph, holder, send, stop, textless = false }: Props) {
  const { takesText, names, form } = useGraphInput(graph);
  const [text, setText] = useKept("localStorage", textDraft(draft));
  const [input, setInput] = useKept("localStorage", inputDraft(draft));
  const [usual, setUsual] = useKept("localStorage", `json ${graph}`);
  const [choices, setChoices] = useState(new Map<string, boolean>());
  const chosen = choices.get(graph);
  const setChosen = (structured: boolean) => setChoices(new Map(choices).set(graph, structured));
  const [round, setRound] = useState(0);
  const files = useAttachments(draft);
  const picker = useRef<HTMLInputElement>(null);
  const { saving, problem, attempt } = useSaving();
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
      setChosen(false);
      files.add(added);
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

  const sendText = async () => {
    const stored = files.chosen.length > 0 ? await files.upload(holder) : undefined;
    send(contentOf(text, stored?.blocks), stored?.thread);
    setText("");
    setUsual("");
  };
  const sendInput = (content: Content) => {
    send(content);
    writeInput("");
    setUsual("yes");
    setRound(round + 1);
  };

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

  if (structured && form) {
    const save = (fields: unknown) => {
      const content = contentOf(takesText ? text : "", [], parseFields(JSON.stringify(fields ?? {})));
      if (takesText) setText("");
      sendInput(content);
    };
    return (
      <div className="composer with-form" onClickCapture={ignoreSecondClick}>
        {takesText && (
          <div className="beside">
            <TextArea
              aria-label="Message"
              placeholder={prompt}
              value={text}
              onChange={({ target }) => setText(target.value)}
            />
            {toggleButton}
          </div>
        )}
        <Structured
          key={`${graph} ${round}`}
          label="Input"
          action={stop ? "Queue" : "Send"}
          schema={form}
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
  const ready = !saving && (structured ? input.trim() !== "" : text.trim() !== "" || files.chosen.length > 0);
  return (
    <form
      className="composer"
      data-dropping={dropping}
      onClickCapture={ignoreSecondClick}
      onSubmit={(event) => {
        event.preventDefault();
        if (ready) attempt(structured ? () => sendInput({ input: parseFields(input) }) : sendText);
        event.currentTarget.querySelector("textarea")!.focus();
      }}
    >
      {!structured && <Previews chosen={files.chosen} remove={files.remove} />}
      {!structured && <IconButton icon="clip" label="Attach files" onClick={() => picker.current!.click()} />}
      <input
        ref={picker}
        type="file"
        multiple
        hidden
        onChange={({ target }) => {
          attach([...target.files!]);
          target.value = "";
        }}
      />
      <TextArea
        aria-label="Message"
        // On a phone, the keyboard would cover the thread that was just opened.
        autoFocus={!isTouchScreen()}
        json={structured}
        readOnly={saving && files.chosen.length > 0}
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
