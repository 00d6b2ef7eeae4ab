import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "vitest";
import { FORMAT_VERSION } from "../../src/store/store.ts";
import { ownPostgres } from "./postgres/servers.ts";
import { lasting } from "../support/controls.ts";
import { hasPostgres } from "../support/servers/postgres.ts";
import { ROOT } from "../support/programs.ts";
import { hasRedis } from "../support/servers/redis.ts";
import { postgresOptions, redisOptions } from "../support/stores.ts";
import { postgres, redis, sqlite } from "./dumps.ts";
import { makeSample, openSample } from "./samples.ts";

/** `first` is the format with which the store came. */
function samplesOf(name, store, optionsOf, first = 1) {
  const versions = Array.from({ length: FORMAT_VERSION - first + 1 }, (_, index) => first + index);
  test.for(versions)("all that format %i holds opens, and goes on", async (version) => {
    const file = join(ROOT, `test/fixtures/formats/${version}.${name}.json`);
    if (process.env.WRITE_FORMAT_SAMPLES && version === FORMAT_VERSION && !existsSync(file))
      writeFileSync(file, JSON.stringify(await makeSample(optionsOf(), store)));
    await openSample(optionsOf(), store, version, JSON.parse(readFileSync(file, "utf8")));
  });
}

describe("stored data, on SQLite", () => samplesOf("sqlite", sqlite, () => lasting({})));

describe.skipIf(!hasRedis)("stored data, on Redis", () => samplesOf("redis", redis, redisOptions));

describe.skipIf(!hasPostgres)("stored data, on Postgres", () => {
  const server = ownPostgres();
  samplesOf("postgres", postgres, () => postgresOptions(server.url), 2);
});
