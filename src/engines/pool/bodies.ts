import type { WireBody, WireRequest, WireResponse } from "../pipe.ts";

interface OtherEnd {
  request(name: "read", sent: { body: number }): Promise<unknown>;
  send(frame: { cancel: number }): void;
}

/**
 * Takes HTTP requests and responses across the pipe. A body stays on its own side until the other side reads it, a piece
 * at a time, so a stream of events arrives as it is written, and a slow reader fills no buffer.
 */
export class Bodies {
  readonly #line: OtherEnd;
  readonly #offered = new Map<
    number,
    { stream: ReadableStream<Uint8Array>; reader?: ReadableStreamDefaultReader<Uint8Array> }
  >();
  /** Code often looks at a response's status and drops it. Its body must not be kept on the other side for ever. */
  readonly #dropped = new FinalizationRegistry<number>((cancel) => this.#line.send({ cancel }));
  #numbers = 0;

  constructor(line: OtherEnd) {
    this.#line = line;
  }

  get inUse(): boolean {
    return this.#offered.size > 0;
  }

  sendRequest({ method, url, headers, body }: Request): WireRequest {
    return { method, url, headers: [...headers], body: this.#offer(body) };
  }

  receiveRequest({ method, url, headers, body }: WireRequest): Request {
    const init = { method, headers, body: this.#accept(body), duplex: "half" };
    return new Request(new URL(url, "http://threadwire.invalid"), init);
  }

  sendResponse({ status, headers, body }: Response): WireResponse {
    return { status, headers: [...headers], body: this.#offer(body) };
  }

  /** Once the signal aborts, the body ends with its reason, as that of `fetch` does. */
  receiveResponse({ status, headers, body }: WireResponse, signal?: AbortSignal): Response {
    return new Response(this.#accept(body, signal), { status, headers });
  }

  /** The next piece of a body that this side has offered. */
  async read(body: number): Promise<string | null> {
    const offered = this.#offered.get(body);
    if (!offered) return null;
    try {
      // The stream is only locked now, so a body that the other side leaves alone can still be read on this one.
      const { value } = await (offered.reader ??= offered.stream.getReader()).read();
      if (value) return Buffer.from(value.buffer, value.byteOffset, value.byteLength).toString("base64");
      this.#offered.delete(body);
      return null;
    } catch (error) {
      this.#offered.delete(body);
      throw error;
    }
  }

  cancel(body: number): void {
    const offered = this.#offered.get(body);
    this.#offered.delete(body);
    (offered?.reader ?? offered?.stream)?.cancel().catch(() => {});
  }

  /** Forgets a body that the other side will not read, and leaves its stream open for this side. */
  withdraw(body: WireBody | undefined): void {
    if (typeof body === "number") this.#offered.delete(body);
  }

  close(): void {
    for (const body of this.#offered.keys()) this.cancel(body);
  }

  #offer(stream: ReadableStream<Uint8Array> | null): number | undefined {
    if (!stream) return undefined;
    this.#offered.set(++this.#numbers, { stream });
    return this.#numbers;
  }

  #accept(body: WireBody | null | undefined, signal?: AbortSignal): BodyInit | null {
    if (typeof body !== "number") return body ? Buffer.from(body, "base64") : null;
    let cancelled = false;
    const cancel = () => {
      cancelled = true;
      this.#line.send({ cancel: body });
    };
    const pull = async (controller: ReadableStreamDefaultController<Uint8Array>) => {
      signal?.throwIfAborted();
      const piece = (await this.#line.request("read", { body })) as string | null;
      signal?.throwIfAborted();
      if (cancelled) return;
      if (piece === null) controller.close();
      else controller.enqueue(Buffer.from(piece, "base64"));
    };
    if (signal?.aborted) cancel();
    else signal?.addEventListener("abort", cancel, { once: true });
    const stream = new ReadableStream({ pull, cancel }, { highWaterMark: 0 });
    this.#dropped.register(stream, body);
    return stream;
  }
}
