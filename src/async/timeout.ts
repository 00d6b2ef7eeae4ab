/**
 * The outcome of the work, or an error that names it if it takes longer than `ms` or the signal aborts first. The work
 * is not stopped, so use this for code that cannot be cancelled, such as an application's hook.
 */
export async function within<Value>(
  ms: number,
  what: string,
  work: Value | PromiseLike<Value>,
  signal?: AbortSignal,
): Promise<Value> {
  let giveUp!: (error: Error) => void;
  const late = new Promise<never>((_, reject) => (giveUp = reject));
  const timer = setTimeout(() => giveUp(new Error(`${what} gave no answer in ${ms / 1000} s.`)), ms).unref();
  const abort = () => giveUp(new Error(`${what} had not answered when the wait was called off.`));
  if (signal?.aborted) abort();
  signal?.addEventListener("abort", abort);
  try {
    return await Promise.race([work, late]);
  } finally {
    clearTimeout(timer);
    signal?.removeEventListener("abort", abort);
  }
}
