import { randomUUID } from "node:crypto";
import { afterAll, beforeAll, describe } from "vitest";
import { memoryContract } from "../memory/contract.ts";
import { Fleet, hasOpenssl, PROGRAMS } from "../redis/deployments.ts";
import { openRedisStore } from "../support/stores.ts";
import { storeContract } from "./contract.ts";

const MODES = ["standalone", "sentinel", "cluster"];

function onDeployment(name, mode, secured) {
  const program = PROGRAMS[name];
  const title = `the store contract, on ${name}: ${mode}${secured ? ", with TLS and the documented ACL user" : ""}`;
  describe.skipIf(!program || (secured && !hasOpenssl))(title, () => {
    let fleet, redis;
    beforeAll(async () => {
      // The contract lists directories, as --thread-ttl does.
      fleet = new Fleet({ program, secured, rules: ["+scan"] });
      redis = (await fleet[mode]()).url;
    });
    afterAll(() => fleet.stop());

    const open = () => openRedisStore({ redis, redisPrefix: `threadwire:${randomUUID()}:` });
    describe("threads", () => storeContract(open));
    describe("memory", () => memoryContract(open));
  });
}

for (const mode of ["sentinel", "cluster"]) onDeployment("the Redis on PATH", mode, false);
for (const name of Object.keys(PROGRAMS)) for (const mode of MODES) onDeployment(name, mode, true);
