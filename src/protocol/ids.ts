/** A message's id starts with its run's, so finding a message needs no index. Clients treat both as opaque. */
export function messageId(runId: string, ordinal: number): string {
  return `${runId}.${ordinal}`;
}

/** Stands in for the run's id in the ids of a steer's messages, which belong to the run that took it. */
export function steerId(runId: string, queuedRunId: string): string {
  return `${runId}.${queuedRunId}`;
}

export function runOf(message: string): string {
  return message.slice(0, Math.max(0, message.indexOf(".")));
}

/** The number that `messageId` was given. For a message of a run's input, that is its place among those of the input. */
export function ordinalOf(message: string): number {
  return Number(message.slice(message.lastIndexOf(".") + 1));
}
