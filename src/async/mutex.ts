/** Work that holds a mutex. It may call `release` to let the next in line begin before it has finished itself. */
type Work<Result> = (release: () => void) => Promise<Result>;

/** Runs work one piece at a time for each key, in the order given. Keys never wait for each other. */
export class KeyedMutex {
  readonly #last = new Map<string, Promise<void>>();

  take<Result>(key: string, work: Work<Result>): Promise<Result> {
    const earlier = this.#last.get(key);
    let release!: () => void;
    const released = new Promise<void>((resolve) => {
      release = () => {
        if (this.#last.get(key) === released) this.#last.delete(key);
        resolve();
      };
    });
    this.#last.set(key, released);
    const hold = async () => {
      try {
        return await work(release);
      } finally {
        release();
      }
    };
    return earlier ? earlier.then(hold) : hold();
  }
}

/** Runs work one piece at a time, in the order given. */
export class Mutex {
  readonly #keyed = new KeyedMutex();

  take<Result>(work: Work<Result>): Promise<Result> {
    return this.#keyed.take("", work);
  }
}
