/** About the length of a model's token. */
export const TOKEN_CHARS = 5;

/** Each token of a stream spells its own place, so a reader can tell a gap or a repeat. */
export function token(index) {
  return ` ${index.toString(36).padStart(TOKEN_CHARS - 1, "0")}`;
}

const ORIGIN = Number(process.hrtime.bigint()) / 1e6 - performance.now();

/** Milliseconds on a clock that all processes share. */
export function now() {
  return ORIGIN + performance.now();
}

/** When a token is due. The streams of a plan are spread evenly over each interval. */
export function dueAt({ startAt, everyMs, streams }, stream, index) {
  return startAt + (index + stream / streams.length) * everyMs;
}
