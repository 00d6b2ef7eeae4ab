import { expect, onTestFinished, test, vi } from "vitest";
import { inputDraft, putBack, separateText, textDraft } from "../../console/src/dock/drafts.ts";
import { contentOf } from "../../console/src/messages/content.ts";
import { Desk } from "../../console/src/shell/storage.ts";

/** A new person's desk, on a storage whose items are the fields of `items`, as a browser's are. */
function newDesk() {
  const items = Object.create({
    getItem: (key) => items[key] ?? null,
    setItem: (key, value) => (items[key] = value),
    removeItem: (key) => delete items[key],
  });
  vi.stubGlobal("window", { localStorage: items });
  vi.stubGlobal("location", { pathname: "/" });
  onTestFinished(() => void vi.unstubAllGlobals());
  const principal = expect.getState().currentTestName;
  const desk = new Desk(principal);
  const draft = () => [textDraft("t"), inputDraft("t")].map((name) => desk.read("localStorage", name));
  return { desk, draft, items, principal };
}

test("what was sent from a form goes back to the form and the box beside it", () => {
  const { desk, draft } = newDesk();
  desk.write("localStorage", inputDraft("t"), "{}");
  desk.write("localStorage", textDraft("t"), "Typed since");
  putBack(desk, "t", contentOf("By train", [], { city: "Perth" }));
  separateText(desk, "t");
  const [text, input] = draft();
  expect([text, JSON.parse(input)]).toEqual(["By train\n\nTyped since", { city: "Perth" }]);
});

test("an input that text would not hold goes back whole", () => {
  const { desk, draft } = newDesk();
  const messages = [
    { role: "user", content: "One" },
    { role: "assistant", content: "Two" },
  ];
  putBack(desk, "t", { input: { messages } });
  separateText(desk, "t");
  const [text, input] = draft();
  expect([text, JSON.parse(input)]).toEqual(["", { messages }]);
});

test("the words in the box follow any messages in the JSON beside it", () => {
  const earlier = { role: "user", content: "By train" };
  expect(contentOf("Or by bus", [], { city: "Wick", messages: [earlier] })).toEqual({
    input: { city: "Wick", messages: [earlier, { role: "user", content: "Or by bus" }] },
  });
});

test("a sign-out erases a draft that another tab kept where this one saw none, and nobody else's", () => {
  const { desk, draft, items, principal } = newDesk();
  expect(draft()).toEqual(["", ""]);
  items.setItem(`threadwire / ${JSON.stringify(principal)} draft t`, "From another tab");
  items.setItem('threadwire / "alice" draft t', "Alice's");
  desk.clear();
  expect(Object.values(items)).toEqual(["Alice's"]);
});
