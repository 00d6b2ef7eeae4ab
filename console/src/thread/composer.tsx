import { useState } from "react";
import { parseFields, type Fields } from "../parts/data.tsx";
import { TextArea } from "../parts/editor.tsx";
import { IconButton } from "../parts/icon.tsx";
import { forgetAll, recall, remember } from "../shell/storage.ts";

export type Content = { text: string } | { input: Fields };

export function contentOf(text: string, json: boolean): Content {
  return json ? { input: parseFields(text) } : { text: text.trim() };
}

export function forgetDrafts(): void {
  forgetAll("localStorage", "draft ");
}

export function forgetDraft(thread: string): void {
  remember("localStorage", `draft ${thread}`, "");
}

interface Props {
  /** The thread whose draft this is. */
  draft: string;
  graph: string;
  send: (content: Content) => void;
  /** Given while a run is active or queued. */
  stop?: (() => void) | undefined;
  /** The gateway has said that this graph takes no text. */
  textless?: boolean;
}

export function Composer({ draft, graph, send, stop, textless = false }: Props) {
  const [text, setText] = useState(() => recall("localStorage", `draft ${draft}`));
  const [chosen, setChosen] = useState<boolean>();
  const [problem, setProblem] = useState("");
  const json = chosen ?? (textless || recall("localStorage", `json ${graph}`) !== "");

  const write = (next: string) => {
    remember("localStorage", `draft ${draft}`, next);
    setText(next);
    setProblem("");
  };
  const submit = () => {
    try {
      send(contentOf(text, json));
      remember("localStorage", `json ${graph}`, json ? "yes" : "");
      setChosen(json);
      write("");
    } catch (error) {
      setProblem((error as Error).message);
    }
  };

  const prompt = stop ? "Add to the queue" : `Message ${graph}`;
  return (
    <form
      className="composer"
      onSubmit={(event) => {
        event.preventDefault();
        if (text.trim()) submit();
        event.currentTarget.querySelector("textarea")!.focus();
      }}
    >
      <TextArea
        aria-label="Message"
        // On a phone, the keyboard would cover the thread that was just opened.
        autoFocus={matchMedia("(hover: hover)").matches}
        json={json}
        placeholder={json ? 'The graph\'s input, such as {"topic": "bees"}' : prompt}
        value={text}
        onChange={(event) => write(event.target.value)}
        onKeyDown={(event) => event.key === "Escape" && !event.nativeEvent.isComposing && stop?.()}
      />
      <IconButton icon="braces" label="Write the input as JSON" aria-pressed={json} onClick={() => setChosen(!json)} />
      {stop && <IconButton className="round stop" icon="stop" label="Stop" onClick={stop} />}
      <IconButton
        className="round primary"
        type="submit"
        icon="up"
        label={stop ? "Queue" : "Send"}
        disabled={!text.trim()}
      />
      {problem && (
        <p className="problem" role="alert">
          {problem}
        </p>
      )}
    </form>
  );
}
