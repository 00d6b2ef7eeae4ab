import { useLayoutEffect, useRef, useState } from "react";

const NEAR_END_PX = 40;

/** Keeps the end in sight until the reader scrolls up, and keeps the reader's place when messages come in above. */
export function useScrolling(firstId: string | undefined) {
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

  return { scroller, content, following, onScroll, toEnd };
}
