import { clearScreenDown, createInterface, moveCursor, type Interface } from "node:readline";
import { styled, type Print } from "./printer.ts";

const PROMPT = "> ";

/** Output above a line that the user can type in meanwhile. Without a terminal, it is plain lines in and text out. */
export class Screen {
  readonly interactive = process.stdin.isTTY && process.stdout.isTTY;
  readonly reader: Interface;
  readonly lines: AsyncIterableIterator<string>;
  /** The output's unfinished line, which is drawn as part of the prompt. */
  #partial = "";
  #closed = false;

  constructor() {
    const { stdin, stdout } = process;
    this.reader = createInterface({ input: stdin, output: this.interactive ? stdout : undefined, prompt: PROMPT });
    this.lines = this.reader[Symbol.asyncIterator]();
    this.reader.on("close", () => {
      this.#closed = true;
      if (this.interactive) stdout.write("\n");
    });
    if (!this.interactive) return;
    // The thread prints a message when its run starts, so what was typed is taken off the screen.
    this.reader.on("line", (text) => {
      this.#erase((this.#partial ? 2 : 1) + Math.floor((PROMPT.length + text.length) / this.#columns));
      this.reader.prompt();
    });
    this.reader.prompt();
  }

  readonly write: Print = (text, style) => {
    if (!this.interactive || this.#closed) return void process.stdout.write(styled(text, style));
    const lines = (this.#partial + text).split("\n").flatMap((line) => this.#wrap(line));
    this.#partial = lines.pop()!;
    const { rows } = this.reader.getCursorPos();
    this.#erase(rows);
    // Readline moves the cursor up by this many rows before it draws the prompt again.
    process.stdout.write(lines.map((line) => `${styled(line, style)}\n`).join("") + "\n".repeat(rows));
    this.reader.setPrompt(this.#partial ? `${styled(this.#partial, style)}\n${PROMPT}` : PROMPT);
    this.reader.prompt(true);
  };

  get #columns(): number {
    return process.stdout.columns || 80;
  }

  #wrap(line: string): string[] {
    const width = this.#columns - 1;
    return line.match(new RegExp(`.{1,${width}}$|.{0,${width - 1}} |.{${width}}`, "gsu")) ?? [""];
  }

  #erase(rows: number): void {
    moveCursor(process.stdout, -this.#columns, -rows);
    clearScreenDown(process.stdout);
  }
}
