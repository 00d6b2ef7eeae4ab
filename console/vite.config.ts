import { defineConfig } from "vite";

export default defineConfig({
  base: "./",
  resolve: { tsconfigPaths: true },
  build: {
    outDir: "../dist/console",
    emptyOutDir: true,
    // The page is served under a policy that allows nothing inline.
    assetsInlineLimit: 0,
    modulePreload: false,
    reportCompressedSize: false,
    chunkSizeWarningLimit: 1000,
    // "use client" is for frameworks that render on a server.
    rolldownOptions: { onLog: (level, log, show) => log.code === "MODULE_LEVEL_DIRECTIVE" || show(level, log) },
  },
});
