import { expect } from "vitest";

/** Gemini's client leaves a rejection unhandled when its stream is cut short, which would fail the test run. */
export async function withRejectionsCaught(provider, work) {
  if (provider !== "Gemini") return work();
  const listeners = process.listeners("unhandledRejection");
  const caught = [];
  process.removeAllListeners("unhandledRejection").on("unhandledRejection", (error) => caught.push(String(error)));
  try {
    await work();
    await new Promise(setImmediate);
  } finally {
    process.removeAllListeners("unhandledRejection");
    for (const listener of listeners) process.on("unhandledRejection", listener);
  }
  expect(caught.filter((error) => !error.includes("GoogleGenerativeAI"))).toEqual([]);
}
