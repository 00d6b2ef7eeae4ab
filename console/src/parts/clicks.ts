import type { MouseEvent } from "react";

/** For where one control takes another's place: a double click's second half would land on what nobody has read. */
export function ignoreSecondClick(event: MouseEvent): void {
  if (event.detail < 2) return;
  event.preventDefault();
  event.stopPropagation();
}
