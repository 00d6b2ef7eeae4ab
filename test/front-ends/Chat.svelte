<!-- A page on `@langchain/svelte`. It shows what `useStream` gives it, and lets a test call that as `chat`. -->
<script>
  import { useStream } from "@langchain/svelte";
  import { line } from "../dialects/langgraph/line.ts";

  const apiUrl = new URLSearchParams(location.search).get("api");
  const stream = useStream({ apiUrl, assistantId: "agent", threadId: "chat" });
  window.chat = stream;
  const shown = $derived({
    lines: stream.messages.map(line),
    loading: stream.isLoading,
    interrupts: stream.interrupts.map(({ value }) => value),
    error: stream.error?.message ?? null,
  });
</script>

<pre>{JSON.stringify(shown)}</pre>
