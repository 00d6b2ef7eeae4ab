// The JavaScript end of the pipe, for the tests in shares.ts.
import { Socket } from "node:net";
import { PIPE } from "../../../dist/engines/pipe.js";
import { Line } from "../../../dist/engines/pool/line.js";

const line = new Line(new Socket({ fd: PIPE }), {
  hear: ({ echo }) => echo.forEach(([visit, text]) => line.send({ visit, text })),
  answer({ visit, name, sent }) {
    if (name === "drop") {
      for (const text of [sent, "held"]) line.send({ visit, text });
      queueMicrotask(() => queueMicrotask(() => line.dropFacts(visit)));
      return sent;
    }
    for (let count = 0; count < 1000; count++) line.send({ visit, text: String(count) });
    throw new Error("The request has failed.");
  },
});
