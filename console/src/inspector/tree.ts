import type { Client, Message } from "threadwire/client";

/** A stretch of messages with no fork in it, and the branches that follow it. */
export interface Branch {
  messages: Message[];
  current: boolean;
  children: Branch[];
}

/** The gateway gives one path at a time, so this reads the current one and then each alternative along it. */
export async function readTree(client: Client, thread_id: string): Promise<Branch[]> {
  /** The latest path through a message, from that message on. Without one, all of the current path. */
  async function pathFrom(through?: string): Promise<Message[]> {
    let path: Message[] = [];
    for (;;) {
      const place = path[0] ? { before: path[0].id } : { through };
      const page = await client.history({ thread_id, limit: through ? 100 : 1000, ...place });
      path = [...page.messages, ...path];
      const start = path.findIndex(({ id }) => id === through);
      if (start >= 0 || !page.has_earlier) return path.slice(Math.max(start, 0));
    }
  }

  async function stretch(path: Message[], current: boolean): Promise<Branch> {
    const fork = path.findIndex((message, at) => at > 0 && message.alternatives);
    if (fork < 0) return { messages: path, current, children: [] };
    return { messages: path.slice(0, fork), current, children: await siblings(path.slice(fork), current) };
  }

  async function siblings(path: Message[], current: boolean): Promise<Branch[]> {
    const [first] = path;
    const ids = first ? (first.alternatives?.ids ?? [first.id]) : [];
    return Promise.all(
      ids.map(async (id) => (id === first!.id ? stretch(path, current) : stretch(await pathFrom(id), false))),
    );
  }

  return siblings(await pathFrom(), true);
}
