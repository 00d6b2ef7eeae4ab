import { pendingApprovals, type Client, type Thread, type View } from "../../client/index.ts";
import { withClient, type ClientFlags } from "./connect.ts";
import { HELP, obey } from "./lines.ts";
import { Printer } from "./printer.ts";
import { Screen } from "./screen.ts";

export interface ChatFlags extends ClientFlags {
  thread?: string;
}

export async function chat(graph: string | undefined, flags: ChatFlags): Promise<void> {
  if (graph && flags.thread) throw new Error("Give a graph for a new thread, or --thread, but not both.");
  await withClient(flags, async (client) => {
    const { graphs } = client.connection.state.info!;
    const id =
      flags.thread ?? (await client.create({ graph: graph ?? graphs[0]!, title: "From the terminal" })).thread_id;
    const view = await client.thread(id).until();
    process.stderr.write(`Thread ${id} of ${view.graph}. Ctrl-C stops a run, Ctrl-D leaves, and /help says more.\n`);
    await converse(client, client.thread(id));
    const going = isBusy(client.thread(id).state.view!) ? "The run goes on. " : "";
    process.stderr.write(`${going}To come back: threadwire chat --thread ${id}\n`);
  });
}

function isBusy({ status, queue }: View): boolean {
  return status !== "idle" || queue.length > 0;
}

async function converse(client: Client, thread: Thread): Promise<void> {
  const screen = new Screen();
  const printer = new Printer(screen.write);
  const complain = (error: Error) => printer.note(error.message, "red");
  let leave!: (error?: Error) => void;
  const left = new Promise<void>((resolve, reject) => (leave = (error) => (error ? reject(error) : resolve())));
  const unsubscribe = thread.subscribe((state) => (state.error ? leave(state.error) : printer.show(state)));
  printer.show(thread.state);

  let stopping = false;
  const interrupt = () => {
    const { view, submissions } = thread.state;
    // With nothing to stop, or no way to, Ctrl-C does what it does elsewhere.
    if (stopping || !(isBusy(view!) || submissions.length > 0)) return leave();
    stopping = true;
    void thread
      .stop()
      .catch(complain)
      .finally(() => (stopping = false));
  };
  screen.reader.on("SIGINT", interrupt);
  process.on("SIGINT", interrupt);

  const take = async (line: string) => {
    if (line === "/help") printer.note(HELP);
    else if (line) return obey(thread, line);
    return undefined;
  };
  /** A person's lines go at once, and wait in the thread's queue. */
  const typed = async () => {
    for await (const line of screen.lines) take(line.trim()).catch(complain);
    // What was typed last must be stored before the client closes.
    if (client.connection.state.status === "open") await client.history({ thread_id: thread.id, limit: 1 });
  };
  /** A script's lines each wait for the run before, as the next may be an approval's answer. */
  const piped = async () => {
    for await (const line of screen.lines) {
      const asked = pendingApprovals(await thread.until())[0]?.id;
      const run_id = await take(line.trim());
      if (!run_id) continue;
      const { run } = await thread.until((view) => {
        if (view.status === "paused") return pendingApprovals(view).some(({ id }) => id !== asked);
        return !isBusy(view) && (view.run?.run_id === run_id || view.messages.some((each) => each.run_id === run_id));
      });
      if (run?.error) process.exitCode = 1;
    }
  };

  try {
    await Promise.race([left, screen.interactive ? typed() : piped()]);
  } finally {
    unsubscribe();
    process.off("SIGINT", interrupt);
    printer.endLine();
    screen.reader.close();
    process.stdin.destroy();
  }
}
