import type { Command } from "../../protocol/commands.ts";

/** One try at reaching the gateway. It speaks the socket's protocol, whatever carries it. */
export interface Transport {
  send(id: number, command: Command): void;
  /** Bytes that are still on their way out. */
  backlog(): number;
  close(): void;
}

export interface TransportEvents {
  frame(text: string): void;
  lost(reason: string): void;
}
