// The rules of the suite's graphs, which are the same in every language.
const tools = { quick: { args: "all", summary: (result) => result.toUpperCase() } };

export default {
  graphs: {
    agent: { tools },
    loop: { tools },
    nested: { tools },
    open: { open: true },
    editor: { open: true },
    courier: { open: true },
    counter: { values: ["count"], input: ["count"], context: ["step"] },
  },
};
