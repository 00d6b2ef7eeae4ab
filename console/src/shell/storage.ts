type Area = "localStorage" | "sessionStorage";

/** A browser may refuse storage, or have it full. The page then only forgets more. */
export function recall(area: Area, name: string): string {
  try {
    return window[area].getItem(`threadwire ${location.pathname} ${name}`) ?? "";
  } catch {
    return "";
  }
}

export function remember(area: Area, name: string, text: string): void {
  const key = `threadwire ${location.pathname} ${name}`;
  try {
    if (text) window[area].setItem(key, text);
    else window[area].removeItem(key);
  } catch {
    // See above.
  }
}
