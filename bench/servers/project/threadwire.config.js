export default {
  limits: JSON.parse(process.env.BENCH_LIMITS),
  graphs: { chat: { schedules: true }, "open-chat": { open: true }, "open-loop": { open: true } },
};
