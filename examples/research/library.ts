export interface Source {
  title: string;
  url: string;
  excerpt: string;
}

/** Stands in for a search engine. The excerpts are summaries, not quotations. */
export const LIBRARY: Source[] = [
  {
    title: "RFC 6455: The WebSocket Protocol",
    url: "https://www.rfc-editor.org/rfc/rfc6455",
    excerpt: "A WebSocket carries messages both ways over one connection, and has no way to resume once that closes.",
  },
  {
    title: "HTML Standard: Server-sent events",
    url: "https://html.spec.whatwg.org/multipage/server-sent-events.html",
    excerpt: "A browser that reconnects to an event stream sends the id of the last event that it saw.",
  },
  {
    title: "Redis streams",
    url: "https://redis.io/docs/latest/develop/data-types/streams/",
    excerpt: "A stream is an append-only log that readers can page through from any entry id.",
  },
];
