import { expect, test } from "vitest";
import { DOCUMENTED_RULES, fleetForTest, PROGRAMS } from "./deployments.ts";
import { refusal } from "./refusal.ts";

for (const [name, program] of Object.entries(PROGRAMS)) {
  test.skipIf(!program)(`on ${name}, each rule that the documented user lacks is named at start`, async () => {
    const { url, master } = await fleetForTest({ program }).standalone();
    const named = [];
    for (const rule of DOCUMENTED_RULES) {
      await master.admin.acl(
        "SETUSER",
        "u",
        "reset",
        "on",
        ">hunter2",
        ...DOCUMENTED_RULES.filter((kept) => kept !== rule),
      );
      named.push(await refusal(url.replace("//", "//u:hunter2@")));
    }

    expect(named).toEqual(DOCUMENTED_RULES.map((rule) => expect.stringContaining(rule)));
  });
}
