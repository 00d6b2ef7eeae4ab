export default {
  limits: JSON.parse(process.env.BENCH_LIMITS),
  graphs: { "open-chat": { open: true }, "open-loop": { open: true } },
};
