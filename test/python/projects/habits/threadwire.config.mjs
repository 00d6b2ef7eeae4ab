export default {
  graphs: {
    odd: { values: ["kept"], open: true },
    deep: { values: ["files"], subagents: true },
    open: { open: true },
  },
};
