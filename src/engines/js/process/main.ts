// The process that runs a project's JavaScript graphs for `threadwire serve`.
import { Socket } from "node:net";
import { PIPE } from "../../pipe.ts";
import { serveEngine } from "./server.ts";
import { runningVisit } from "./served-visit.ts";
import { startWatchdog } from "./watchdog.ts";

/** How long the project's own handlers of SIGTERM get, which may have traces to send or connections to close. */
const FAREWELL_MS = 1000;

for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => {});
const ownHandlers = process.listenerCount("SIGTERM");

const pipe = new Socket({ fd: PIPE });
pipe.on("close", () => {
  if (process.listenerCount("SIGTERM") <= ownHandlers) process.exit(0);
  setTimeout(() => process.exit(0), FAREWELL_MS).unref();
  process.emit("SIGTERM", "SIGTERM");
});
startWatchdog(runningVisit);
serveEngine(pipe);
