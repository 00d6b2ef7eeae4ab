import { LRUCache } from "lru-cache";

/** A run is guilty once it has lost this many processes, if the last loss can only have been its own doing. */
const TRIES = 3;
/** A suspect that the search has not singled out after this many losses fails even so. */
const MOST_LOSSES = 20;
const REMEMBERED = 10_000;

/** Suspects that are tried together, in a process that no other run uses. Only its identity matters. */
export type Group = object;

/** A process has died or fallen silent under some runs. */
export interface Loss {
  /** The run that began a step last comes first. */
  runs: string[];
  /** The run that the engine named as the cause. It may be one that has already left. */
  blamed?: string | undefined;
  /** The blamed run's own code told the process to exit. */
  exited?: boolean | undefined;
  /** The group that the process was trying. Any other run in it had been there for a while, and had done no harm. */
  tried?: Group | undefined;
  /** The process had still other runs. */
  shared?: boolean | undefined;
}

/**
 * Finds the run that ends or blocks processes. If the engine names it, the others go on as if nothing had happened.
 * Otherwise the suspects are split into two groups at each loss, until one run loses a process that it had to itself.
 */
export class Suspects {
  readonly #records = new LRUCache<string, { losses: number; group: Group | undefined }>({ max: REMEMBERED });

  groupOf(run: string): Group | undefined {
    return this.#records.get(run)?.group;
  }

  /** The run has come to an end or a pause with its process alive. */
  clear(run: string): void {
    this.#records.delete(run);
  }

  /** Notes the loss, and gives the runs that must not be tried again. */
  judge({ runs, blamed, exited, tried, shared }: Loss): Set<string> {
    const inGroup = runs.filter((run) => tried && this.groupOf(run) === tried);
    const unnamed = inGroup.length > 0 ? inGroup : runs;
    const suspects = blamed === undefined ? unnamed : runs.filter((run) => run === blamed);
    const certain = blamed !== undefined || (runs.length === 1 && !shared);
    // The cause is most often the step that has just begun, so the first split tries that run against all the others.
    const likelier = tried ? Math.ceil(suspects.length / 2) : 1;
    const groups: Group[] = [{}, {}];
    const guilty = new Set<string>();
    for (const run of runs) {
      const index = suspects.indexOf(run);
      const losses = (this.#records.get(run)?.losses ?? 0) + 1;
      if (index !== -1 && (exited || losses >= (certain ? TRIES : MOST_LOSSES))) guilty.add(run);
      if (guilty.has(run) || (index === -1 && blamed !== undefined)) this.clear(run);
      else this.#records.set(run, { losses, group: index === -1 ? undefined : groups[Number(index >= likelier)] });
    }
    return guilty;
  }
}
