/** Progress on stderr: one line that is rewritten on a terminal, and elsewhere a line every few seconds. */
export function progressLine(): { show: (text: string) => void; wipe: () => void } {
  const { stderr } = process;
  const wipe = stderr.isTTY ? "\r\x1b[K" : "";
  let shownAt = -Infinity;
  return {
    show(text) {
      if (performance.now() - shownAt < (stderr.isTTY ? 100 : 2000)) return;
      shownAt = performance.now();
      stderr.write(stderr.isTTY ? wipe + text : `${text}\n`);
    },
    wipe: () => void stderr.write(wipe),
  };
}

export function count(number: number, noun: string): string {
  return `${number} ${noun}${number === 1 ? "" : "s"}`;
}
