/** A message of either client as one line. */
export function line({ type, content, tool_calls }) {
  const text = typeof content === "string" ? content : content.map((block) => block.text ?? "").join("");
  const calls = (tool_calls ?? []).map(({ name, args }) => `[${name} ${Object.values(args).join()}]`);
  return `${type}: ${[text, ...calls].filter(Boolean).join(" ")}`;
}
