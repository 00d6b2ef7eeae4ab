export default { limits: JSON.parse(process.env.BENCH_LIMITS) };
