const MIB = 1024 * 1024;

export const DEFAULT_LIMITS = {
  /** The size of one frame or request body. The default is 16 MiB. */
  frame_bytes: 16 * MIB,
  /** How much a socket may send before it has signed in. The default is 64 KiB. */
  hello_bytes: 64 * 1024,
  /** How long a socket may take to sign in. The default is 10 s. */
  hello_ms: 10_000,
  /** How deeply the JSON of a frame may be nested. The default is 64. */
  json_depth: 64,
  /** How many values the JSON of a frame may hold. The default is 100,000. */
  json_values: 100_000,
  /** How many commands, requests and connections one user may send to a pod each second. The default is 200. */
  commands_per_second: 200,
  /** How many of those one user may send at once, after a quiet time. The default is 1,000. */
  command_burst: 1000,
  /** How many bytes one user may send to a pod each second. The default is 4 MiB. */
  bytes_per_second: 4 * MIB,
  /** How many bytes of events and snapshots a pod sends to one user each second. The default is 4 MiB. */
  sent_bytes_per_second: 4 * MIB,
  /** How many bytes a pod reads from the store for one user each second. The default is 32 MiB. */
  read_bytes_per_second: 32 * MIB,
  /** How much a pod holds in memory for the answers to one user's requests. The default is 64 MiB. */
  answer_bytes: 64 * MIB,
  /** How many sockets and event streams one user may have open on a pod. The default is 100. */
  connections: 100,
  /** In how many threads one user may have a run that is queued, running or paused. The default is 100. */
  active_runs: 100,
  /** How many threads and lists one connection may follow. The default is 1,000. */
  subscriptions: 1000,
  /** How many runs may wait in a thread's queue. The default is 100. */
  queue_length: 100,
  /** The size of the inputs in a thread's queue, without their files. The default is 32 MiB. */
  queue_bytes: 32 * MIB,
  /** The size of one uploaded file. The default is 20 MiB. */
  attachment_bytes: 20 * MIB,
  /** How many uploads a thread may hold that no message uses yet. The default is 100. */
  uploads: 100,
  /** How long such an upload is kept. The default is a day. */
  upload_ms: 86_400_000,
  /** How much one thread may store. The default is 128 MiB. */
  thread_bytes: 128 * MIB,
  /** The size of a thread's metadata. The default is 16 KiB. */
  metadata_bytes: 16 * 1024,
  /** The size of the data in one event, such as a custom write. Larger data is left out. The default is 16 MiB. */
  event_bytes: 16 * MIB,
  /** How long a run may take, not counting its pauses. The default is an hour. */
  run_ms: 3_600_000,
  /** How many schedules one user may have. The default is 100. */
  schedules: 100,
  /** How long a chain of runs may be in which each started the next. The default is 10. */
  run_depth: 10,
  /** How many runs may descend from one run that a person started. The default is 100. */
  started_runs: 100,
};

export type Limits = typeof DEFAULT_LIMITS & {
  /** How much one user's threads and memory may hold together. There is no default, as a user may be a whole back end. */
  stored_bytes?: number;
};
