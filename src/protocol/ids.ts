/** A message's id starts with its run's, so finding a message needs no index. Clients treat both as opaque. */
export function messageId(runId: string, ordinal: number): string {
  return `${runId}.${ordinal}`;
}

export function runOf(message: string): string {
  return message.slice(0, Math.max(0, message.indexOf(".")));
}
