import { createContext, use, useCallback, useLayoutEffect, useRef, useState } from "react";
import type { Thread } from "threadwire/client";

const NEAR_END_PX = 40;

/** While `switching` replaces one message by another, keeps the switcher where it is on the screen. */
type KeepInView = (from: string, to: string, switching: Promise<unknown>) => Promise<unknown>;

export const KeepInViewContext = createContext<KeepInView | null>(null);

export function useKeepInView(): KeepInView {
  return use(KeepInViewContext)!;
}

/**
 * Keeps the end in sight until the reader scrolls up, and keeps the reader's place when messages come in above or the
 * branch is switched.
 */
export function useScrolling(thread: Thread, rows: string[]) {
  const firstId = rows[0];
  const pinned = useRef<{ from: string; to: string; top: number }>(undefined);
  const scroller = useRef<HTMLDivElement>(null);
  const content = useRef<HTMLDivElement>(null);
  const place = useRef({ following: true, top: 0 });
  const first = useRef<{ row: HTMLElement; offset: number }>(undefined);
  const [following, setFollowing] = useState(true);

  const follow = (on: boolean) => setFollowing((place.current.following = on));
  const scrollTo = (top: number) => {
    scroller.current!.scrollTop = top;
    place.current.top = scroller.current!.scrollTop;
  };

  useLayoutEffect(() => {
    const observer = new ResizeObserver(() => {
      // A scroll of the reader's may not have been reported yet.
      onScroll();
      if (place.current.following) scrollTo(scroller.current!.scrollHeight);
    });
    observer.observe(content.current!);
    observer.observe(scroller.current!);
    return () => observer.disconnect();
  }, []);

  useLayoutEffect(() => {
    const offsetOf = (row: Element) => row.getBoundingClientRect().top - content.current!.getBoundingClientRect().top;
    const before = first.current;
    if (before?.row.isConnected) scrollTo(scroller.current!.scrollTop + offsetOf(before.row) - before.offset);
    const row = content.current!.querySelector<HTMLElement>(".message");
    first.current = row ? { row, offset: offsetOf(row) } : undefined;
  }, [firstId]);

  const switcherOf = (id: string) => content.current!.querySelector(`[data-place="${CSS.escape(id)}"] .switcher`);

  const keepInView = useCallback<KeepInView>((from, to, switching) => {
    pinned.current = { from, to, top: switcherOf(from)!.getBoundingClientRect().top };
    switching.catch(() => (pinned.current = undefined));
    return switching;
  }, []);

  useLayoutEffect(() => {
    const pin = pinned.current;
    if (!pin || switcherOf(pin.from)) return;
    const switcher = switcherOf(pin.to);
    // A branch comes with its last page only, and the fork may be further back.
    if (!switcher && thread.state.view?.has_earlier) return void thread.loadEarlier().catch(() => {});
    pinned.current = undefined;
    if (!switcher) return;
    follow(false);
    scrollTo(scroller.current!.scrollTop + switcher.getBoundingClientRect().top - pin.top);
  }, [rows]);

  function onScroll() {
    const { scrollTop, scrollHeight, clientHeight } = scroller.current!;
    const left = scrollHeight - scrollTop - clientHeight;
    if (scrollTop < place.current.top && left > 2) follow(false);
    else if (left <= 2 || (scrollTop > place.current.top && left < NEAR_END_PX)) follow(true);
    place.current.top = scrollTop;
  }

  function toEnd() {
    follow(true);
    scrollTo(scroller.current!.scrollHeight);
  }

  return { scroller, content, following, onScroll, toEnd, keepInView };
}
