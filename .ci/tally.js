// Ends a CI run with its counts. Skipped tests, and a runner that failed outside any test, count as failures.
import { readFileSync } from "node:fs";

const [file, status] = process.argv.slice(2);
const { numTotalTests, numPassedTests, numFailedTests } = JSON.parse(readFileSync(file, "utf8"));
const skipped = numTotalTests - numPassedTests - numFailedTests;
const failed = Math.max(numFailedTests + skipped, status === "0" && numPassedTests > 0 ? 0 : 1);

if (skipped > 0) console.log(`${skipped} tests were skipped, which CI does not allow.`);
console.log(`${numPassedTests} passed, ${failed} failed`);
process.exit(failed > 0 ? 1 : 0);
