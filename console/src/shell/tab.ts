/** What waits to be sent is only in this tab's memory, so until it has gone the browser asks before closing. */
export function holdingTab<Outcome>(sending: Promise<Outcome>): Promise<Outcome> {
  const warn = (event: Event) => event.preventDefault();
  addEventListener("beforeunload", warn);
  return sending.finally(() => removeEventListener("beforeunload", warn));
}
