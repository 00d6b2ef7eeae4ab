import { createContext, use, useEffect, useId, useMemo, useRef, useState, type ReactNode } from "react";
import { IconButton } from "./icon.tsx";
import { isWithdrawal, wordsFor } from "./refusals.ts";

interface Question {
  title: string;
  detail: string;
  action: string;
}

interface Notice {
  words: string;
  /** Given for something that went well and can be taken back. Without it, the notice is of a problem. */
  undo?: () => void;
}

interface Prompts {
  confirm: (question: Question) => Promise<boolean>;
  /** Shows why the work failed, if it does, after words that say what did not happen. */
  report: (work: Promise<unknown>, upshot?: string) => void;
  tell: (notice: Notice) => void;
}

const UNDO_MS = 30_000;

const Context = createContext<Prompts | null>(null);

export function usePrompts(): Prompts {
  return use(Context)!;
}

/** The page's one dialog and one notice. */
export function PromptsProvider({ children }: { children: ReactNode }) {
  const [asking, setAsking] = useState<Question & { answer: (yes: boolean) => void }>();
  const [notice, setNotice] = useState<Notice>();
  const dialog = useRef<HTMLDialogElement>(null);
  const titleId = useId();
  const prompts = useMemo<Prompts>(
    () => ({
      confirm: (question) => new Promise((answer) => setAsking({ ...question, answer })),
      report: (work, upshot = "") =>
        void work.catch((error) => isWithdrawal(error) || setNotice({ words: `${upshot} ${wordsFor(error)}`.trim() })),
      tell: setNotice,
    }),
    [],
  );

  useEffect(() => {
    if (asking) dialog.current!.showModal();
  }, [asking]);
  // A problem stays until it is dismissed, as it may have come while the user was in another tab.
  useEffect(() => {
    if (!notice?.undo) return undefined;
    const timer = setTimeout(() => setNotice(undefined), UNDO_MS);
    return () => clearTimeout(timer);
  }, [notice]);

  return (
    <Context value={prompts}>
      {children}
      {asking && (
        <dialog
          ref={dialog}
          aria-labelledby={titleId}
          onClose={({ currentTarget }) => {
            asking.answer(currentTarget.returnValue === "yes");
            setAsking(undefined);
          }}
        >
          <h2 id={titleId}>{asking.title}</h2>
          <p>{asking.detail}</p>
          <form method="dialog" className="buttons">
            <button>Cancel</button>
            <button className="danger" value="yes">
              {asking.action}
            </button>
          </form>
        </dialog>
      )}
      {notice && (
        <div className="notice" role="alert" data-problem={!notice.undo}>
          {notice.words}
          {notice.undo && (
            <button
              onClick={() => {
                setNotice(undefined);
                notice.undo!();
              }}
            >
              Undo
            </button>
          )}
          <IconButton icon="close" label="Dismiss" onClick={() => setNotice(undefined)} />
        </div>
      )}
    </Context>
  );
}
