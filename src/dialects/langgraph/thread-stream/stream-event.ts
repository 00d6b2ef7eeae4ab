/** An event of `@langchain/protocol`. The client drops any `id` that it has seen, so an id names what the event says. */
export interface StreamEvent {
  method: string;
  id: string;
  data: unknown;
  namespace?: string[];
  /** It is a sub-agent's. Any other event is the root's, whatever its namespace. */
  nested?: boolean;
  node?: string | undefined;
  /** The channel that a subscription must have, where that is not the method. */
  channel?: string;
  /** It takes the place of what an earlier event said, as a state does. */
  replaces?: true;
  /** It goes without a `seq`. */
  unordered?: true;
}
