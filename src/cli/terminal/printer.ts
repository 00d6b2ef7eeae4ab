import { styleText } from "node:util";
import { reviewOf, textOf, type Message, type RunView, type ThreadState, type View } from "../../client/index.ts";

type Style = Parameters<typeof styleText>[0];

const STYLES = { user: "bold", text: "dim", approval: "yellow", tool: "cyan", custom: "cyan", file: "cyan" } as const;

const CUT_OFF = {
  length: "the answer reached the model's limit on length",
  content_filter: "the provider's filter held back the rest",
};

const ORIGINS = { schedule: "(scheduled) ", run: "(sent by an agent) " };

/** Takes text that is safe to print, with the style to give it. */
export type Print = (text: string, style?: Style) => void;

export function styled(text: string, style: Style | undefined): string {
  return style && text && process.stdout.isTTY && !process.env.NO_COLOR ? styleText(style, text) : text;
}

function line(value: unknown): string {
  return typeof value === "string" ? value : (JSON.stringify(value) ?? "");
}

/** Prints what is new in each state of a thread. Printed text cannot be taken back, so a change gets a new line. */
export class Printer {
  readonly #output: Print;
  #last: ThreadState | undefined;
  #shown = new Map<string, Message>();
  /** The message whose text the unfinished line holds. */
  #open: string | undefined;

  constructor(output: Print) {
    this.#output = output;
  }

  show(state: ThreadState): void {
    const { view, status } = state;
    if (!view) return;
    const last = this.#last;
    this.#last = state;
    if (status === "away" && last?.status === "live") this.note("The connection is lost. Any run goes on.");
    if (status === "live" && last?.status === "away") this.note("Connected again.");
    if (!last && view.has_earlier) this.note("Earlier messages are left out.");
    if (view.messages !== last?.view?.messages) this.#messages(view);
    for (const [name, value] of Object.entries(view.values)) {
      const before = last?.view?.values[name];
      if (value !== before && line(value) !== line(before)) this.note(`${name} = ${line(value)}`);
    }
    this.#queue(view, last?.view?.queue ?? []);
    const { run } = view;
    if (run?.run_id === last?.view?.run?.run_id && run?.status === last?.view?.run?.status) return;
    if (run) this.#ending(run);
  }

  note(text: string, style: Style = "dim"): void {
    this.endLine();
    this.#write(`${text}\n`, style);
  }

  endLine(): void {
    if (this.#open !== undefined) this.#write("\n");
    this.#open = undefined;
  }

  #messages({ messages, run }: View): void {
    const before = this.#shown;
    this.#shown = new Map(messages.map((message) => [message.id, message]));
    const latest = [...before.keys()].at(-1);
    if (latest !== undefined && !this.#shown.has(latest)) this.note("The thread goes on from an earlier point.");
    // A new branch's page can reach further back than what was printed.
    const known = messages.findIndex(({ id }) => before.has(id));
    for (const message of messages.slice(Math.max(known, 0))) {
      const last = before.get(message.id);
      if (message === last) continue;
      this.#message(message, last);
      // `show` prints the ending of the view's own run, which older threads have on no message.
      for (const ending of message.endings?.slice(last?.endings?.length) ?? [])
        if (ending.run_id !== run?.run_id) this.#ending(ending);
    }
  }

  #ending({ status, error }: Pick<RunView, "status" | "error">): void {
    if (status === "cancelled") this.note("Stopped.");
    if (error) this.note(`Failed: ${error.message}`, "red");
  }

  #message(message: Message, before: Message | undefined): void {
    const { alternatives } = message;
    if (alternatives && !before) this.note(`Branch ${alternatives.index + 1} / ${alternatives.ids.length}`);
    if (message.kind === "text" && !message.parent_id) {
      const printed = before?.kind === "text" ? before.text : "";
      const replaced = !message.text.startsWith(printed);
      if (replaced) this.note("The agent has replaced that answer:", "yellow");
      const added = message.text.slice(replaced ? 0 : printed.length);
      if (added) {
        if (this.#open !== message.id) this.endLine();
        this.#open = message.id;
        this.#write(added, message.channel === "thinking" ? "dim" : undefined);
      }
      if (message.status !== "streaming" && this.#open === message.id) this.endLine();
      for (const source of sourcesOf(message)) if (!sourcesOf(before).includes(source)) this.note(source);
      const marked = before?.kind === "text" && before.finish_reason;
      if (message.finish_reason && !marked) this.note(`Cut off: ${CUT_OFF[message.finish_reason]}.`, "yellow");
      return;
    }
    const text = describe(message);
    if (!text || (before && text === describe(before))) return;
    const margin = this.#margin(message);
    this.note(margin ? text.replace(/^/gm, () => margin) : text, STYLES[message.kind]);
  }

  /** Sets what happened inside a tool apart from the root's own messages: a bar for each level, and who spoke. */
  #margin(message: Message): string {
    let bars = "";
    for (let id = message.parent_id; id; id = this.#shown.get(id)?.parent_id) bars += "| ";
    return bars && "agent" in message ? `${bars}${message.agent}: ` : bars;
  }

  #queue({ queue, status }: View, before: View["queue"]): void {
    for (const [at, { run_id, input, steer }] of queue.entries()) {
      const waits = status !== "idle" || at > 0;
      if (waits && !before.some((entry) => entry.run_id === run_id && entry.steer === steer))
        this.note(`${steer ? "Steering" : "Queued"}: ${textOf(input) || line(input)}`);
    }
  }

  /** Control characters would let a model's text move the cursor, retitle the window or write to the clipboard. */
  #write(text: string, style?: Style): void {
    this.#output(text.replace(/(?![\n\t])\p{Cc}/gu, ""), style);
  }
}

function sourcesOf(message: Message | undefined): string[] {
  const citations = (message?.kind === "text" && message.citations) || [];
  return [...new Set(citations.map(({ title, url }) => ["Source:", title, url].filter(Boolean).join(" ")))];
}

function describe(message: Message): string | undefined {
  switch (message.kind) {
    case "user":
      return `\n> ${message.origin ? ORIGINS[message.origin] : ""}${message.text || line(message.input)}`;
    case "file":
      return `[file] ${message.name ?? message.media_type}, ${message.bytes} bytes, attachment ${message.attachment_id}`;
    case "tool": {
      const { name, status, args, summary, interrupted } = message;
      if (interrupted) return `[${name}] outcome unknown: it was cut short, and may or may not have taken effect`;
      return status === "pending"
        ? undefined
        : `[${name}] ${status} ${line(status === "running" ? args : summary)}`.trim();
    }
    case "approval": {
      if (message.status !== "pending") return `[approval] ${message.status} ${line(message.answer)}`.trim();
      const calls = reviewOf(message)?.calls.map(({ name, args }) => `${name} ${line(args)}`);
      return `[approval] ${calls ? `Run ${calls.join(" and ")}?` : line(message.value)}`;
    }
    case "custom":
      return `[${message.name}] ${line(message.data)}`;
    // Sub-agents speak at the same time, so each text is printed when it is whole.
    case "text":
      return message.status === "streaming" ? undefined : message.text;
  }
}
