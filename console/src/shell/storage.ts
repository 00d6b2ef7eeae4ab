import { useSyncExternalStore } from "react";
import { useConnection } from "threadwire/react";
import type { Attached } from "../messages/content.ts";

type Area = "localStorage" | "sessionStorage";

const keyOf = (name: string) => `threadwire ${location.pathname} ${name}`;

/**
 * What this tab has read or written. It keeps another tab's typing from replacing this one's, and is all there is
 * where the browser refuses storage or has it full.
 */
const known = { localStorage: new Map<string, string>(), sessionStorage: new Map<string, string>() };
/** Attached files wait in memory until their message is sent. */
const shelves = new Map<string, Attached[]>();
const NO_FILES: Attached[] = [];
const listeners = new Set<() => void>();

export function storageOf(area: Area): Storage | undefined {
  try {
    return window[area];
  } catch {
    return undefined;
  }
}

export function recall(area: Area, name: string): string {
  if (!known[area].has(name)) {
    // All tabs write to the local storage, so this tab's own copy comes first.
    const text = storageOf("sessionStorage")?.getItem(keyOf(name)) ?? storageOf(area)?.getItem(keyOf(name)) ?? "";
    known[area].set(name, text);
    if (text) store("sessionStorage", name, text);
  }
  return known[area].get(name)!;
}

export function remember(area: Area, name: string, text: string): void {
  known[area].set(name, text);
  for (const each of new Set<Area>([area, "sessionStorage"])) store(each, name, text);
  changed();
}

function store(area: Area, name: string, text: string): void {
  try {
    // If there is no room for the new text, a reload must not bring the old one back.
    storageOf(area)?.removeItem(keyOf(name));
    if (text) storageOf(area)?.setItem(keyOf(name), text);
  } catch {
    // The storage is full, so a reload will forget this.
  }
}

function changed(): void {
  for (const listener of listeners) listener();
}

/** The rest of each name that begins with the prefix, whichever tab wrote it. */
function namesAfter(area: Area, prefix: string): string[] {
  const stored = Object.keys(storageOf(area) ?? {}).filter((key) => key.startsWith(keyOf("")));
  const names = new Set([...stored.map((key) => key.slice(keyOf("").length)), ...known[area].keys()]);
  return [...names]
    .filter((name) => name.startsWith(prefix))
    .map((name) => name.slice(prefix.length))
    .sort();
}

function subscribe(listener: () => void): () => void {
  listeners.add(listener);
  return () => listeners.delete(listener);
}

/** What one person has typed in this browser. Nobody who signs in after them sees it, or can erase it. */
export class Desk {
  readonly #prefix: string;

  constructor(principal: string) {
    // Without auth there is one principal, who has the names that have no prefix.
    this.#prefix = principal === "anonymous" ? "" : `${JSON.stringify(principal)} `;
  }

  read(area: Area, name: string): string {
    return recall(area, this.#prefix + name);
  }

  write(area: Area, name: string, text: string): void {
    remember(area, this.#prefix + name, text);
  }

  namesAfter(area: Area, prefix: string): string[] {
    return namesAfter(area, this.#prefix + prefix).filter((name) => this.read(area, prefix + name));
  }

  files(name: string): Attached[] {
    return shelves.get(this.#prefix + name) ?? NO_FILES;
  }

  setFiles(name: string, files: Attached[]): void {
    if (files.length > 0) shelves.set(this.#prefix + name, files);
    else shelves.delete(this.#prefix + name);
    changed();
  }

  clear(): void {
    for (const name of shelves.keys()) if (name.startsWith(this.#prefix)) shelves.delete(name);
    for (const area of ["localStorage", "sessionStorage"] as const)
      for (const name of namesAfter(area, this.#prefix)) this.write(area, name, "");
  }
}

export function useDesk(): Desk {
  return new Desk(useConnection().info!.principal);
}

/** Redraws when what `read` finds on the desk changes. */
export function useDeskText(read: (desk: Desk) => string): string {
  const desk = useDesk();
  return useSyncExternalStore(subscribe, () => read(desk));
}

/** Like `useState`, for a text that outlives the page. */
export function useKept(area: Area, name: string): [string, (text: string) => void] {
  const desk = useDesk();
  return [useDeskText(() => desk.read(area, name)), (text) => desk.write(area, name, text)];
}

/** The same for an object, of which each change names some fields. */
export function useKeptFields<State extends object>(
  name: string,
  initial: State,
): [State, (change: Partial<State>) => void] {
  const desk = useDesk();
  const read = (text: string) => (text ? (JSON.parse(text) as State) : initial);
  const change = (fields: Partial<State>) =>
    desk.write("localStorage", name, JSON.stringify({ ...read(desk.read("localStorage", name)), ...fields }));
  return [read(useDeskText(() => desk.read("localStorage", name))), change];
}

/** The same for attached files, which outlive their component but not the page. */
export function useKeptFiles(name: string): [Attached[], (files: Attached[]) => void] {
  const desk = useDesk();
  return [useSyncExternalStore(subscribe, () => desk.files(name)), (files) => desk.setFiles(name, files)];
}

/** Whether closing the page would lose an attached file. */
export function useHasFiles(): boolean {
  return useSyncExternalStore(subscribe, () => shelves.size > 0);
}
