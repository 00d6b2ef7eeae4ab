import { onTestFinished } from "vitest";

export async function post(url, command, headers) {
  const body = typeof command === "string" ? command : JSON.stringify(command);
  const response = await fetch(`${url}/v1/commands`, {
    method: "POST",
    headers: { "content-type": "application/json", ...headers },
    body,
  });
  return { status: response.status, headers: response.headers, ...(await response.json()) };
}

/** Follows a stream of server-sent events. `events` grows as they come, and `ended` resolves when the server ends it. */
export async function listen(url, headers, request?) {
  const abort = new AbortController();
  onTestFinished(() => abort.abort());
  const response = await fetch(url, { ...request, headers, signal: abort.signal });
  const events = [];
  const read = async () => {
    let text = "";
    for await (const chunk of response.body.pipeThrough(new TextDecoderStream())) {
      const blocks = (text + chunk).split("\n\n");
      text = blocks.pop();
      for (const block of blocks.filter((each) => !each.startsWith(":"))) {
        const fields = Object.fromEntries(block.split("\n").map((line) => line.split(/: (.*)/s, 2)));
        events.push({ ...fields, data: JSON.parse(fields.data) });
      }
    }
  };
  return {
    response,
    events,
    ended: response.ok ? read().catch(() => "aborted") : undefined,
    close: () => abort.abort(),
  };
}
