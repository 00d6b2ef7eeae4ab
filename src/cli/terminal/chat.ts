import type { Client, ConnectionState, Thread, ThreadState } from "../../client/index.ts";
import { withClient, type ClientFlags } from "./connect.ts";
import { HELP, obey } from "./lines.ts";
import { piped } from "./piped.ts";
import { Printer } from "./printer.ts";
import { Screen } from "./screen.ts";

export interface ChatFlags extends ClientFlags {
  thread?: string;
}

export async function chat(graph: string | undefined, flags: ChatFlags): Promise<void> {
  if (graph && flags.thread) throw new Error("Give a graph for a new thread, or --thread, but not both.");
  await withClient(flags, async (client) => {
    const { graphs } = client.connection.state.info!;
    const id = flags.thread ?? (await client.create({ graph: graph ?? graphs[0]! })).thread_id;
    const view = await client.thread(id).until();
    process.stderr.write(`Thread ${id} of ${view.graph}. Ctrl-C stops a run, Ctrl-D leaves, and /help says more.\n`);
    await converse(client, client.thread(id));
    const going = hasWork(client.thread(id).state) ? "The run goes on. " : "";
    process.stderr.write(`${going}To come back: threadwire chat --thread ${id}\n`);
  });
}

function hasWork({ view, submissions }: ThreadState): boolean {
  return view!.status !== "idle" || view!.queue.length > 0 || submissions.some(({ status }) => status === "accepted");
}

function outage({ connection }: Client): Promise<void> {
  return new Promise((resolve) => {
    const look = ({ status }: ConnectionState) => status === "open" || resolve();
    connection.subscribe(look);
    look(connection.state);
  });
}

async function converse(client: Client, thread: Thread): Promise<void> {
  const screen = new Screen();
  const printer = new Printer(screen.write);
  const complain = (error: Error) => printer.note(error.message, "red");
  let leave!: (error?: Error) => void;
  const left = new Promise<void>((resolve, reject) => (leave = (error) => (error ? reject(error) : resolve())));
  const unsubscribe = thread.subscribe((state) => (state.error ? leave(state.error) : printer.show(state)));
  printer.show(thread.state);

  /** Typed lines that have no reply yet. */
  const unconfirmed = new Map<Promise<unknown>, string>();
  let stopping = false;
  const interrupt = () => {
    // With nothing to stop, or no way to, Ctrl-C does what it does elsewhere.
    if (stopping || !(hasWork(thread.state) || unconfirmed.size > 0)) return leave();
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
  /** In a terminal each line is sent as it is typed, and waits in the thread's queue if a run is active. */
  const typed = async () => {
    for await (const line of screen.lines) {
      const taking: Promise<unknown> = take(line.trim())
        .catch((error: Error) => unconfirmed.has(taking) && complain(error))
        .finally(() => unconfirmed.delete(taking));
      unconfirmed.set(taking, line);
    }
    // What was typed last must be stored before the client closes.
    await Promise.race([Promise.all(unconfirmed.keys()), outage(client)]);
  };

  try {
    await Promise.race([left, screen.interactive ? typed() : piped(thread, screen.lines, take)]);
  } finally {
    unsubscribe();
    process.off("SIGINT", interrupt);
    for (const line of unconfirmed.values()) printer.note(`The gateway has not confirmed: ${line}`, "red");
    if (unconfirmed.size > 0) process.exitCode = 1;
    unconfirmed.clear();
    printer.endLine();
    screen.reader.close();
    process.stdin.destroy();
  }
}
