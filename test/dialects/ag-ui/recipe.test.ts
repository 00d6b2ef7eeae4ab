import { expect, test } from "vitest";
import { connect } from "../../support/client.ts";
import { echo } from "../../support/graphs.ts";
import { startGateway } from "../../support/pods.ts";
import { launch } from "../../support/programs.ts";
import { recipe } from "../../support/servers/site.ts";

test("the documented client loads a thread and adds to it", async () => {
  const { url } = await startGateway({ agent: echo().graph });
  await (await (await connect(url)).create("agent", { thread_id: "order-17" })).turn("Hi");
  const client = launch(process.execPath, [
    "--input-type=module",
    "--eval",
    recipe("ag-ui.md", "new HttpAgent").replace("http://127.0.0.1:8787", url),
  ]);
  expect([await client.exited, client.printed.stderr]).toEqual([0, ""]);
  expect(client.printed.stdout).toBe(
    "user: Hi\nassistant: re: Hi\nuser: Where is my order?\nassistant: re: Where is my order?\n",
  );
});
