export default {
  publicRoutes: ["/public/*"],
  userFields: ["team"],
  graphs: { open: { open: true }, claude: { context: ["provider"] } },
};
