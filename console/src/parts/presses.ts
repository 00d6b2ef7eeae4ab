import type { KeyboardEvent, MouseEvent } from "react";

/** For where one control takes another's place: a double click's second half would land on what nobody has read. */
export function ignoreSecondClick(event: MouseEvent): void {
  if (event.detail < 2 || !(event.target as Element).closest("button")) return;
  event.preventDefault();
  event.stopPropagation();
}

/** A held Enter presses a button again and again, and then whichever button the focus moves to. */
export function ignoreHeldEnter(event: KeyboardEvent): void {
  if (event.repeat && event.key === "Enter" && event.target instanceof HTMLButtonElement) event.preventDefault();
}

/**
 * Whether this is the key's own press: not a repeat, and not one that an input method takes to confirm or drop a word.
 * Safari ends the composition before it reports that key, so there only the code 229 tells.
 */
export function isPress({ key, repeat, nativeEvent }: KeyboardEvent, name: "Enter" | "Escape"): boolean {
  return key === name && !repeat && !nativeEvent.isComposing && nativeEvent.keyCode !== 229;
}

/** Whether the keyboard is likely one on the screen, which covers the page and has no Shift+Enter. */
export function isTouchScreen(): boolean {
  return matchMedia("(pointer: coarse)").matches;
}
