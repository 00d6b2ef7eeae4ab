import { useLayoutEffect, useRef, useState, type ComponentProps } from "react";

/** It grows with its text. Enter submits its form, and Shift+Enter makes a new line. */
export function TextArea({ json = false, onKeyDown, ...rest }: { json?: boolean } & ComponentProps<"textarea">) {
  const ref = useRef<HTMLTextAreaElement>(null);
  useLayoutEffect(() => {
    const area = ref.current!;
    if (CSS.supports("field-sizing", "content")) return;
    area.style.height = "auto";
    area.style.height = `${area.scrollHeight}px`;
  }, [rest.value]);
  return (
    <textarea
      ref={ref}
      rows={1}
      className={json ? "code" : undefined}
      spellCheck={!json}
      onKeyDown={(event) => {
        onKeyDown?.(event);
        // Enter also ends the composition of a word in an input method.
        if (event.key !== "Enter" || event.shiftKey || event.nativeEvent.isComposing) return;
        event.preventDefault();
        event.currentTarget.form?.requestSubmit();
      }}
      {...rest}
    />
  );
}

interface Props {
  label: string;
  action: string;
  initial: string;
  json?: boolean;
  optional?: boolean;
  /** If it rejects, the reason is shown and the text stays. */
  save: (text: string) => Promise<unknown>;
  cancel: () => void;
}

/** Edits a text in place. */
export function Editor({ label, action, initial, json, optional, save, cancel }: Props) {
  const [text, setText] = useState(initial);
  const [saving, setSaving] = useState(false);
  const [problem, setProblem] = useState("");
  const ready = !saving && (optional || text.trim() !== "");
  const submit = async () => {
    setSaving(true);
    try {
      await save(text);
    } catch (error) {
      setProblem((error as Error).message);
    }
    setSaving(false);
  };
  return (
    <form
      className="editor"
      onSubmit={(event) => {
        event.preventDefault();
        if (ready) void submit();
      }}
      onKeyDown={(event) => event.key === "Escape" && cancel()}
    >
      <TextArea
        autoFocus
        aria-label={label}
        placeholder={label}
        json={json}
        value={text}
        onFocus={({ target }) => text === initial && target.setSelectionRange(text.length, text.length)}
        onChange={(event) => setText(event.target.value)}
      />
      {problem && (
        <p className="problem" role="alert">
          {problem}
        </p>
      )}
      <div className="buttons">
        <button type="button" onClick={cancel}>
          Cancel
        </button>
        <button className="primary" disabled={!ready}>
          {action}
        </button>
      </div>
    </form>
  );
}
