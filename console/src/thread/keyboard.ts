import type { KeyboardEvent } from "react";

const ROWS = ".rows > :is(.message, .ending, .result)";
const CONTROLS = "a[href], button:enabled, summary, textarea, [tabindex='0']";

/**
 * A long thread has hundreds of controls, so Tab visits only those of one message and of the last. The up and down
 * arrows go from message to message.
 */
export function moveInTranscript(event: KeyboardEvent<HTMLElement>): void {
  const { key, shiftKey, currentTarget: transcript } = event;
  const target = event.target as HTMLElement;
  const rows = [...transcript.querySelectorAll<HTMLElement>(ROWS)].filter((each) => each.hasChildNodes());
  const row = target.closest<HTMLElement>(ROWS);
  const go = (to: HTMLElement | undefined) => {
    if (!to) return;
    to.tabIndex = -1;
    to.focus();
  };

  if ((key === "ArrowUp" || key === "ArrowDown") && row && !target.matches("textarea, [tabindex='0']")) {
    event.preventDefault();
    return go(rows[rows.indexOf(row) + (key === "ArrowUp" ? -1 : 1)]);
  }
  if (key !== "Tab" || !(row || target === transcript)) return;
  const controls = [...(row?.querySelectorAll<HTMLElement>(CONTROLS) ?? [])].filter(
    (control) => getComputedStyle(control).visibility === "visible",
  );
  const leaves = controls.length === 0 || target === controls.at(shiftKey ? 0 : -1) || (shiftKey && target === row);
  if (!leaves || rows.length === 0 || (shiftKey ? !row : row === rows.at(-1))) return;
  event.preventDefault();
  if (shiftKey) transcript.focus();
  else go(rows.at(-1));
}
