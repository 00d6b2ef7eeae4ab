import { setTimeout as sleep } from "node:timers/promises";
import type { Listing, Store } from "../../store/store.ts";
import { pagesOf } from "../state/directories.ts";

export interface Scan {
  /** Which directories to go through. */
  directories: RegExp;
  /** Only threads that were listed before this time. */
  before?: number;
  stopped(): boolean;
  visit(listing: Listing, directory: string): Promise<void>;
}

/** Visits the threads of many directories, slowly enough to leave the pod and the store to their users most of the time. */
export async function scan(store: Store, job: Scan): Promise<void> {
  for await (const names of store.directories()) {
    for (const directory of names.filter((name) => job.directories.test(name))) {
      let began = performance.now();
      for await (const page of pagesOf(store, directory, job.before)) {
        if (job.stopped()) return;
        await Promise.all(page.map((listing) => job.visit(listing, directory)));
        await sleep(Math.min(3 * (performance.now() - began), 500));
        began = performance.now();
      }
    }
    if (job.stopped()) return;
  }
}
