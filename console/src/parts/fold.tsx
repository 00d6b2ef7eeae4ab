import { useState, type ReactNode } from "react";
import { Icon } from "./icon.tsx";

interface Props {
  className: string;
  summary: ReactNode;
  open?: boolean;
  children: ReactNode;
}

/** A line that expands. What it holds is drawn only while it is open. */
export function Fold({ className, summary, open: initially = false, children }: Props) {
  const [open, setOpen] = useState(initially);
  return (
    <details className={`fold ${className}`} open={open} onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>
        {summary}
        <Icon name="right" />
      </summary>
      {open && <div className="fold-body">{children}</div>}
    </details>
  );
}
