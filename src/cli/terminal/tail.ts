import { withClient, type ClientFlags } from "./connect.ts";
import { Printer, styled } from "./printer.ts";

export interface TailFlags extends ClientFlags {
  json?: boolean;
}

/** Prints a thread and follows it. It only watches, so leaving it touches no run. */
export function tail(id: string, flags: TailFlags): Promise<void> {
  return withClient(flags, async (client) => {
    const thread = client.thread(id);
    const printer = new Printer((text, style) => process.stdout.write(styled(text, style)));
    const frames = thread.events();
    const leave = () => void frames.return?.();
    const unsubscribe = thread.subscribe((state) => flags.json || printer.show(state));
    process.once("SIGINT", leave);
    // Ctrl-D ends stdin, which Node only notices while stdin is being read.
    if (process.stdin.isTTY) process.stdin.once("end", leave).resume();
    try {
      for await (const frame of frames) if (flags.json) process.stdout.write(`${jsonOf(frame)}\n`);
    } finally {
      unsubscribe();
      printer.endLine();
      process.stdin.destroy();
    }
  });
}

/** `JSON.stringify` leaves the controls from U+007F on as they are, and some terminals obey them. */
function jsonOf(frame: object): string {
  return JSON.stringify(frame).replace(/\p{Cc}/gu, (control) => `\\u00${control.charCodeAt(0).toString(16)}`);
}
