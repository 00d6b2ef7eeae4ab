// Ends a CI run with its failures and the counts of all its suites, as a long log is often read from its end alone.
// A skipped test counts as a failure, and so does a suite that ran no test, or a step that failed outside any test.
import { existsSync, readFileSync } from "node:fs";
import { relative } from "node:path";

const LINES_OF_A_FAILURE = 25;

const [status, ...reports] = process.argv.slice(2);
let passed = 0;
let failed = 0;

for (const report of reports) {
  const counts = existsSync(report) ? JSON.parse(readFileSync(report, "utf8")) : {};
  const { numTotalTests = 0, numPassedTests = 0, numFailedTests = 0, testResults = [] } = counts;
  for (const { name, message, assertionResults } of testResults) {
    const file = relative(".", name);
    if (message) tell(file, message);
    for (const test of assertionResults) {
      if (test.status === "failed") tell(`${file}: ${test.fullName}`, test.failureMessages.join("\n"));
    }
  }
  const skipped = numTotalTests - numPassedTests - numFailedTests;
  if (skipped > 0) console.log(`${skipped} tests in ${report} were skipped, which CI does not allow.`);
  if (numTotalTests === 0) console.log(`The suite that writes ${report} ran no test.`);
  passed += numPassedTests;
  failed += numTotalTests === 0 ? 1 : numFailedTests + skipped;
}

if (status !== "0" && failed === 0) {
  console.log("A step above failed outside any test.");
  failed = 1;
}
console.log(`${passed} passed, ${failed} failed`);
process.exit(failed > 0 ? 1 : 0);

function tell(what, why) {
  const lines = why.split("\n").slice(0, LINES_OF_A_FAILURE);
  console.log([`FAILED ${what}`, ...lines.map((line) => line.slice(0, 300))].join("\n  "));
}
