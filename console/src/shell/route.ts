import { useSyncExternalStore } from "react";

export function linkTo(thread?: string): string {
  return thread === undefined ? "#" : `#${new URLSearchParams({ thread })}`;
}

export function goTo(thread?: string): void {
  location.hash = linkTo(thread);
}

function subscribe(changed: () => void): () => void {
  addEventListener("hashchange", changed);
  return () => removeEventListener("hashchange", changed);
}

/** The thread in the URL. */
export function useRoute(): string | undefined {
  return useSyncExternalStore(subscribe, () => new URLSearchParams(location.hash.slice(1)).get("thread") || undefined);
}
