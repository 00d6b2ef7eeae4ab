import { anthropicEvents, block, responseEvents } from "./providers.ts";

// What providers stream for an answer that cites its sources, or that is a picture.

/** A PNG of one pixel. */
export const PICTURE =
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";

/** The first sentence has letters that take two bytes and two UTF-16 units, since providers count each in their own way. */
const [OPENING, CITED, PRIVATE] = ["Olá 🙂. ", "Rome is sunny.", " We close at six."];
export const CITING = { text: OPENING + CITED + PRIVATE, cited: CITED, private: PRIVATE };
export const PAGE = { url: "https://example.com/rome", title: "Weather in Rome" };

/** Adds an item of the provider's own to the events of a response, before the items that it has. */
function withItem(events, item) {
  const [created, ...rest] = events;
  const { response } = rest.at(-1);
  const later = rest.map((event) =>
    "output_index" in event ? { ...event, output_index: event.output_index + 1 } : event,
  );
  response.output.unshift(item);
  const own = ["added", "done"].map((step) => ({ type: `response.output_item.${step}`, output_index: 0, item }));
  return [created, ...own, ...later];
}

export function openAICiting() {
  const start_index = Array.from(OPENING).length;
  const annotations = [
    { type: "url_citation", ...PAGE, start_index, end_index: start_index + CITED.length },
    { type: "file_citation", file_id: "file_1", filename: "SECRET.pdf", index: Array.from(CITING.text).length },
  ];
  const events = responseEvents({ text: [OPENING, CITED, PRIVATE] });
  const at = { output_index: 0, item_id: "item_0", content_index: 0 };
  const added = annotations.map((annotation, annotation_index) => ({
    type: "response.output_text.annotation.added",
    ...at,
    annotation_index,
    annotation,
  }));
  events.at(-2).item.content[0].annotations = annotations;
  const search = {
    id: "ws_1",
    type: "web_search_call",
    status: "completed",
    action: { type: "search", query: "Rome" },
  };
  return withItem(events.toSpliced(-2, 0, ...added), search);
}

export function openAIPicture() {
  const item = {
    id: "ig_1",
    type: "image_generation_call",
    status: "completed",
    output_format: "png",
    result: PICTURE,
  };
  return withItem(responseEvents({ text: ["Here it is."] }), item);
}

export function anthropicCiting() {
  const citing = (text, citation) => {
    const [opening, delta] = block.text(text);
    return [{ ...opening, citations: [] }, { type: "citations_delta", citation }, delta];
  };
  const found = [{ type: "web_search_result", ...PAGE, encrypted_content: "SECRET", page_age: null }];
  const place = { document_index: 0, start_char_index: 0, end_char_index: 12 };
  return anthropicEvents(
    block.tool("server_tool_use", "srvtoolu_1", "web_search", '{"query":"Rome"}'),
    [{ type: "web_search_tool_result", tool_use_id: "srvtoolu_1", content: found }],
    block.text(OPENING),
    citing(CITED, {
      type: "web_search_result_location",
      ...PAGE,
      cited_text: "Sun all day.",
      encrypted_index: "SECRET",
    }),
    citing(PRIVATE, { type: "char_location", document_title: "SECRET.pdf", cited_text: "SECRET hours", ...place }),
  );
}

function geminiEvents(pieces, last = {}) {
  const usageMetadata = { promptTokenCount: 10, candidatesTokenCount: 5, totalTokenCount: 15 };
  return pieces.map((part, index) => ({
    candidates: [
      {
        content: { role: "model", parts: [part] },
        index: 0,
        ...(index === pieces.length - 1 && { finishReason: "STOP", ...last }),
      },
    ],
    usageMetadata,
  }));
}

export function geminiCiting() {
  const segment = (before, text) => {
    const startIndex = Buffer.byteLength(before);
    return { startIndex, endIndex: startIndex + Buffer.byteLength(text), text };
  };
  const groundingMetadata = {
    webSearchQueries: ["Rome"],
    groundingChunks: [
      { web: { uri: PAGE.url, title: PAGE.title } },
      { retrievedContext: { title: "SECRET.pdf", text: "SECRET hours" } },
    ],
    groundingSupports: [
      { segment: segment(OPENING, CITED), groundingChunkIndices: [0] },
      { segment: segment(OPENING + CITED, PRIVATE), groundingChunkIndices: [1] },
    ],
  };
  return geminiEvents([{ text: OPENING }, { text: CITED }, { text: PRIVATE }], { groundingMetadata });
}

export function geminiPicture(data = PICTURE, ...after) {
  return geminiEvents([{ inlineData: { mimeType: "image/png", data } }, ...after.map((text) => ({ text }))]);
}
