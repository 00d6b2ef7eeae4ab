import { useLayoutEffect, useRef, useState, type ComponentProps, type ReactNode } from "react";
import { isPress, isTouchScreen } from "./presses.ts";
import { isWithdrawal, wordsFor } from "./refusals.ts";

/**
 * A text box that grows with its text. Enter submits its form, and Shift+Enter makes a new line. With `multiline`, or on
 * a touch screen, Enter makes the new line, and a button or Ctrl+Enter submits.
 */
export function TextArea({
  json = false,
  multiline = false,
  onKeyDown,
  ...rest
}: { json?: boolean; multiline?: boolean } & ComponentProps<"textarea">) {
  const ref = useRef<HTMLTextAreaElement>(null);
  useLayoutEffect(() => {
    const area = ref.current!;
    if (CSS.supports("field-sizing", "content")) return;
    area.style.height = "auto";
    area.style.height = `${area.scrollHeight + area.offsetHeight - area.clientHeight}px`;
  }, [rest.value]);
  return (
    <textarea
      ref={ref}
      rows={1}
      dir="auto"
      className={json ? "code" : undefined}
      spellCheck={!json}
      onKeyDown={(event) => {
        onKeyDown?.(event);
        const submits = multiline || isTouchScreen() ? event.ctrlKey || event.metaKey : !event.shiftKey;
        if (submits && event.key === "Enter" && event.repeat) event.preventDefault();
        if (!submits || !isPress(event, "Enter")) return;
        event.preventDefault();
        event.currentTarget.form?.requestSubmit();
      }}
      {...rest}
    />
  );
}

export function Problem({ children }: { children: ReactNode }) {
  return (
    children && (
      <p className="problem" role="alert">
        {children}
      </p>
    )
  );
}

/** Runs one piece of work at a time, and keeps the reason if it fails. */
export function useSaving() {
  const [saving, setSaving] = useState(false);
  const [problem, setProblem] = useState("");
  const attempt = (work: () => unknown): void => {
    if (saving) return;
    const failed = (error: unknown) => setProblem(isWithdrawal(error) ? "" : wordsFor(error));
    setProblem("");
    try {
      const working = work();
      if (!(working instanceof Promise)) return;
      setSaving(true);
      void working.catch(failed).finally(() => setSaving(false));
    } catch (error) {
      failed(error);
    }
  };
  return { saving, problem, attempt };
}

interface Props {
  label: string;
  action: string;
  initial: string;
  json?: boolean;
  optional?: boolean;
  /** Why an earlier try failed. */
  problem?: string | undefined;
  /** Hears each change, to keep the text beyond this editor's life. */
  typed?: (text: string) => void;
  /** If it rejects, the reason is shown and the text stays. */
  save: (text: string) => unknown;
  cancel: () => void;
  /** What stands above the text, such as its files. */
  children?: ReactNode;
  /** More buttons. */
  tools?: ReactNode;
}

/** Edits a text in place. */
export function Editor(props: Props) {
  const { label, action, initial, json, optional, problem: earlier, typed, save, cancel, children, tools } = props;
  const [text, setText] = useState(initial);
  const { saving, problem, attempt } = useSaving();
  const focused = useRef(false);
  // The focus brings only the text into sight, and on a phone that can leave the buttons below the edge.
  const buttons = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    buttons.current!.scrollIntoView({ block: "nearest" });
  }, []);
  const ready = !saving && (optional || text.trim() !== "");
  return (
    <form
      className="editor"
      onSubmit={(event) => {
        event.preventDefault();
        if (ready) attempt(() => save(text));
      }}
      onKeyDown={(event) => isPress(event, "Escape") && cancel()}
    >
      {children}
      <TextArea
        autoFocus
        aria-label={label}
        placeholder={label}
        json={json}
        value={text}
        onFocus={({ target }) => {
          if (!focused.current) target.setSelectionRange(text.length, text.length);
          focused.current = true;
        }}
        onChange={({ target }) => {
          setText(target.value);
          typed?.(target.value);
        }}
      />
      <Problem>{problem || earlier}</Problem>
      <div className="buttons" ref={buttons}>
        {tools}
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
