/** A moment in the reader's own time zone, as it ends a sentence: "today at 14:30", or "on 1 Feb 2027, 09:00". */
export function timeOf(moment: string): string {
  const date = new Date(moment);
  if (date.toDateString() === new Date().toDateString())
    return `today at ${date.toLocaleTimeString(undefined, { timeStyle: "short" })}`;
  return `on ${date.toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" })}`;
}
