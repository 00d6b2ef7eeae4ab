const MIB = 1024 * 1024;

export const DEFAULT_LIMITS = {
  frame_bytes: 16 * MIB,
  hello_bytes: 64 * 1024,
  hello_ms: 10_000,
  json_depth: 64,
  json_values: 100_000,
  commands_per_second: 200,
  command_burst: 1000,
  bytes_per_second: 4 * MIB,
  sent_bytes_per_second: 4 * MIB,
  read_bytes_per_second: 32 * MIB,
  answer_bytes: 64 * MIB,
  connections: 100,
  active_runs: 100,
  subscriptions: 1000,
  queue_length: 100,
  queue_bytes: 32 * MIB,
  attachment_bytes: 20 * MIB,
  uploads: 100,
  upload_ms: 86_400_000,
  thread_bytes: 128 * MIB,
  metadata_bytes: 16 * 1024,
  event_bytes: 16 * MIB,
  run_ms: 3_600_000,
  schedules: 100,
  run_depth: 10,
  started_runs: 100,
};

/** `stored_bytes` is off unless it is set, as one principal may be a whole back end. */
export type Limits = typeof DEFAULT_LIMITS & { stored_bytes?: number };
