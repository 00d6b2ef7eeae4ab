import { useEffect } from "react";

/**
 * When the focused control goes away, the keyboard moves to its like in the same `data-place`, even if that was drawn
 * anew, or to the first control there, or else to the message box.
 */
export function useFocusKeeper(): void {
  useEffect(() => {
    let last: { control: Element; place: string | undefined } | undefined;
    const listening = new AbortController();
    const { signal } = listening;
    const note = ({ target }: Event) => {
      const control = target as Element;
      // On a phone, the keyboard would come up after each tap.
      const typing = control.matches(":focus-visible") && matchMedia("(hover: hover)").matches;
      last = typing ? { control, place: control.closest<HTMLElement>("[data-place]")?.dataset.place } : undefined;
    };
    addEventListener("focusin", note, { signal });
    addEventListener("pointerdown", () => (last = undefined), { signal });

    const observer = new MutationObserver(() => {
      if (!last || last.control.isConnected) return;
      const { place, control: gone } = last;
      last = undefined;
      if (document.activeElement !== document.body) return;
      const controls = `[data-place="${CSS.escape(place ?? "")}"] :is(a, button:enabled, textarea:enabled)`;
      const visible = (control: Element) => getComputedStyle(control).visibility === "visible";
      const offered = [...document.querySelectorAll<HTMLElement>(controls)].filter(visible);
      const next = offered.find(({ ariaLabel }) => ariaLabel && ariaLabel === gone.ariaLabel) ?? offered[0];
      (next ?? document.querySelector<HTMLElement>(".composer textarea"))?.focus({ preventScroll: true });
    });
    observer.observe(document.body, { childList: true, subtree: true });
    return () => {
      listening.abort();
      observer.disconnect();
    };
  }, []);
}
