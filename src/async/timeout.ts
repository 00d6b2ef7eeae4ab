/**
 * The outcome of the work, or an error that names it if it takes longer than `ms`. The work is not stopped, so use
 * this for code that cannot be cancelled, such as an application's hook.
 */
export async function within<Value>(ms: number, what: string, work: Value | PromiseLike<Value>): Promise<Value> {
  let timer: NodeJS.Timeout | undefined;
  const late = new Promise<never>((_, reject) => {
    timer = setTimeout(() => reject(new Error(`${what} gave no answer in ${ms / 1000} s.`)), ms).unref();
  });
  try {
    return await Promise.race([work, late]);
  } finally {
    clearTimeout(timer);
  }
}
