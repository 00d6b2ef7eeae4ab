const RECENT = 50;

/**
 * Gives the same object for a key for as long as anything holds that object. It holds the latest few itself, so that a
 * thread which the user comes back to still has its view.
 */
export class Instances<Instance extends object> {
  readonly #known = new Map<string, WeakRef<Instance>>();
  readonly #recent = new Set<Instance>();
  readonly #collected = new FinalizationRegistry<string>((key) => {
    if (!this.#known.get(key)?.deref()) this.#known.delete(key);
  });

  get(key: string, make: () => Instance): Instance {
    let instance = this.#known.get(key)?.deref();
    if (!instance) {
      instance = make();
      this.#known.set(key, new WeakRef(instance));
      this.#collected.register(instance, key);
    }
    this.#recent.delete(instance);
    this.#recent.add(instance);
    if (this.#recent.size > RECENT) this.#recent.delete(this.#recent.values().next().value!);
    return instance;
  }
}
