import type { Interpreter } from "../../store/whole.ts";
import {
  busyDirectory,
  listDirectoriesOf,
  principalDirectoriesOf,
  sizesDirectory,
  storedBytesOf,
} from "./directories.ts";
import { webhookHints, hintsOf, type Lifetimes } from "./due.ts";
import { documentNames, isBusy, liveRecord, outboxOf } from "./record.ts";

/** Reads records for whoever moves threads between stores. A copy has no lease, so a run in it is due at once. */
export function interpreter(lifetimes: Lifetimes, countsBytes: boolean): Interpreter {
  return {
    implied(thread, { revision, record }) {
      const live = liveRecord(record);
      const webhooks = webhookHints(thread, revision, live ?? outboxOf(record));
      if (!live)
        return { hints: webhooks, listings: [], counted: [], documents: new Map(), atRest: webhooks.length === 0 };
      const { active, queue } = live;
      const directories = [...listDirectoriesOf(live), ...principalDirectoriesOf(live)];
      const size = { directory: sizesDirectory(live.owner), at: storedBytesOf(live) };
      return {
        hints: [...hintsOf(thread, revision, live, 0, lifetimes), ...webhooks],
        listings: [
          ...directories.map((directory) => ({ directory, at: live.activeAt })),
          ...(countsBytes ? [size] : []),
        ],
        counted: isBusy(live) ? [] : [{ directory: busyDirectory(live.owner), at: live.writtenAt }],
        documents: new Map([[documentNames.copiedMidRun, active?.state.is === "running" ? active.id : null]]),
        atRest: webhooks.length + queue.length === 0 && (!active || active.state.is === "paused"),
      };
    },
    isDeleted: (record) => "deleted" in outboxOf(record),
    // Chunks and values are named by their content, and so are uploads.
    unchanging: ["#", "upload:"],
    purposeOf(directory) {
      if (directory.startsWith(busyDirectory(""))) return "busy";
      return directory.startsWith(sizesDirectory("")) ? "sizes" : "list";
    },
  };
}
