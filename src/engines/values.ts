// How a graph's values cross between an engine and the gateway. Only the engine can read them: to the gateway each is
// some opaque texts, which it stores once by their content. A long conversation is mostly the messages of its last
// step, so an item of a list that has crossed once is known by a number from then on.

/** A value with its lists taken out, and the path at which each list goes back in. A whole list has the empty path. */
export type WireValue = [rest: string, ...lists: [path: string[], items: WireItem[]][]];

/**
 * Some items of a list, in one of four forms:
 * - A text is one item that has no number.
 * - `[text]` is the same, for an item of a task's write that no state will keep as it is. It gets no document.
 * - `[first, count]` stands for the items that have the numbers from `first` on.
 * - `[number, text]` is one item that the gateway numbers here. An engine numbers an item with the fact `item` instead.
 *
 * A text is any well-formed string that does not begin with "#", "*" or "&", which the gateway uses for itself.
 */
export type WireItem = string | [text: string] | [first: number, count: number] | [number: number, text: string];

/**
 * The gateway numbers items from 0, and its numbers hold for all visits that have the same `numbering`. An engine numbers
 * them from here, and its numbers hold for one visit. An engine can ask for the text of any number that it is sent.
 */
export const FIRST_ENGINE_NUMBER = 2 ** 40;

/** Adds a number to a list, as part of the last run of numbers if it follows that. */
export function addNumber(items: WireItem[], number: number): void {
  const last = items.at(-1);
  if (typeof last === "object" && last.length === 2 && typeof last[1] === "number" && last[0] + last[1] === number)
    last[1]++;
  else items.push([number, 1]);
}
