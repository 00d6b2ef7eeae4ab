import { useEffect } from "react";

/** Nothing is sent while the tab is closed, so the browser asks before closing one that has something to send. */
export function useHeldTab(held: boolean): void {
  useEffect(() => {
    if (!held) return undefined;
    const warn = (event: Event) => event.preventDefault();
    addEventListener("beforeunload", warn);
    return () => removeEventListener("beforeunload", warn);
  }, [held]);
}

/** The name goes when its page does, so that it does not outlast a sign-out. */
export function useTabName(name: string): void {
  useEffect(() => {
    if (name) document.title = `${name} · Threadwire`;
    return () => void (document.title = "Threadwire");
  }, [name]);
}
