export default { graphs: { closed: { show: "all", schedules: true }, open: { open: true } } };
