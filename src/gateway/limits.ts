export const DEFAULT_LIMITS = {
  frame_bytes: 16 * 1024 * 1024,
  json_depth: 64,
  subscriptions: 1000,
  queue_length: 100,
  run_ms: 3_600_000,
};

export type Limits = typeof DEFAULT_LIMITS;
