type Area = "localStorage" | "sessionStorage";

const keyOf = (name: string) => `threadwire ${location.pathname} ${name}`;

/** A browser may refuse storage, or have it full. The page then only forgets more. */
export function recall(area: Area, name: string): string {
  try {
    return window[area].getItem(keyOf(name)) ?? "";
  } catch {
    return "";
  }
}

export function remember(area: Area, name: string, text: string): void {
  const key = keyOf(name);
  try {
    if (text) window[area].setItem(key, text);
    else window[area].removeItem(key);
  } catch {
    // See above.
  }
}

export function forgetAll(area: Area, prefix: string): void {
  try {
    for (const key of Object.keys(window[area])) if (key.startsWith(keyOf(prefix))) window[area].removeItem(key);
  } catch {
    // See above.
  }
}
