import { isFields } from "../../protocol/parse.ts";
import type { Fields } from "../../protocol/view.ts";
import type { Stage } from "./stage.ts";
import type { Task } from "./task.ts";

/** Shows what a graph gives its stream writer, as custom messages. */
export class Cards {
  readonly #stage: Stage;
  /** Cards of `typedUi` that name a message which has not been shown yet, by the card's own message. */
  readonly #early = new Map<string, { about: string; name: string; data: unknown }>();

  constructor(stage: Stage) {
    this.#stage = stage;
  }

  write(task: Task | undefined, data: unknown): void {
    const { journal, shown, port, rules } = this.#stage;
    const { id, name, type, metadata } = isFields(data) ? data : ({} as Fields);
    const custom = typeof id === "string" || typeof id === "number" ? String(id) : undefined;
    const earlier = custom === undefined ? undefined : journal.customs.get(custom);
    const opened =
      earlier && shown.has(earlier)
        ? { message_id: earlier }
        : shown.open({ steps: shown.stepsOf(task), custom, parent: task?.nest?.parent });
    const label = [name, type].find((each) => typeof each === "string") ?? "custom";
    // An open graph's clients know its messages by the graph's own ids.
    const about = type === "ui" && !rules.open && isFields(metadata) ? metadata.id : undefined;
    const about_id = (typeof about === "string" && journal.seen.get(`id ${about}`)) || undefined;
    if (typeof about === "string" && !about_id) this.#early.set(opened.message_id, { about, name: label, data });
    else this.#early.delete(opened.message_id);
    port.emit({ type: "custom", payload: { ...opened, name: label, data, about_id } });
  }

  /** The graph's message `id` is now shown as `about_id`, so the cards that waited for it are sent again to say so. */
  place(id: string | undefined, about_id: string): void {
    for (const [message_id, { about, name, data }] of this.#early) {
      if (about !== id) continue;
      this.#early.delete(message_id);
      if (this.#stage.shown.has(message_id))
        this.#stage.port.emit({ type: "custom", payload: { message_id, name, data, about_id } });
    }
  }
}
