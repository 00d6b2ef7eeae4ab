import { createContext, use, useEffect, useId, useMemo, useRef, useState, type ReactNode } from "react";
import { IconButton } from "./icon.tsx";

interface Question {
  title: string;
  detail: string;
  action: string;
}

interface Prompts {
  confirm: (question: Question) => Promise<boolean>;
  /** Shows why the work failed, if it does. */
  report: (work: Promise<unknown>) => void;
}

const Context = createContext<Prompts | null>(null);

export function usePrompts(): Prompts {
  return use(Context)!;
}

/** The page's one dialog and one notice. */
export function PromptsProvider({ children }: { children: ReactNode }) {
  const [asking, setAsking] = useState<Question & { answer: (yes: boolean) => void }>();
  const [notice, setNotice] = useState<Error>();
  const dialog = useRef<HTMLDialogElement>(null);
  const titleId = useId();
  const prompts = useMemo<Prompts>(
    () => ({
      confirm: (question) => new Promise((answer) => setAsking({ ...question, answer })),
      report: (work) => void work.catch(setNotice),
    }),
    [],
  );

  useEffect(() => {
    if (asking) dialog.current!.showModal();
  }, [asking]);
  useEffect(() => {
    const timer = setTimeout(() => setNotice(undefined), 10_000);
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
        <div className="notice" role="alert">
          {notice.message}
          <IconButton icon="close" label="Dismiss" onClick={() => setNotice(undefined)} />
        </div>
      )}
    </Context>
  );
}
