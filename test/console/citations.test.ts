import { createElement } from "react";
import { renderToStaticMarkup } from "react-dom/server";
import { expect, test } from "vitest";
import { Markdown } from "../../console/src/text/markdown.tsx";

/** The answer's text, with each cited part in braces and each source's number after a caret. */
function drawn(text, ...citedParts) {
  const citations = citedParts.map((part, at) => {
    const start = text.indexOf(part);
    return { url: `https://example.com/${at}`, start, end: start + part.length };
  });
  return renderToStaticMarkup(createElement(Markdown, { text, citations, streaming: false }))
    .replace(/<ol class="sources.*/s, "")
    .replace(/<span class="cited">(.*?)<\/span>/gs, "{$1}")
    .replace(/<sup.*?>(\d)<\/a><\/sup>/g, "^$1")
    .replace(/<a [^>]*>(.*?)<\/a>/g, "[$1]")
    .replace(/<[^>]*>/g, "")
    .trim();
}

test.each([
  ["One. Two. Three.", ["Two. "], "One. {Two.}^1{ }Three."],
  ["One. Two.", ["One. Two.", "Two."], "{One. Two.}^1^2"],
  ["It is **very old** now.", ["**very old**"], "It is {very old}^1 now."],
  ["A \\* star &copy; 😀 here, and there.", ["here"], "A * star © 😀 {here}^1, and there."],
  ["- one\n  two\n- three", ["two"], "one\n{two}^1\nthree"],
  ["See [this page](https://example.com/x) now.", ["[this page](https://example.com/x)"], "See [{this page}]^1 now."],
  ["见https://example.com/a了解，北京很大。", ["北京很大"], "见[https://example.com/a]了解，{北京很大}^1。"],
  ["So 3*4*5 is `60`.", ["`60`"], "So 3*4*5 is {60}^1."],
])("in %j, the citation of %j stands at its words", (text, parts, expected) => {
  expect(drawn(text, ...parts)).toBe(expected);
});
