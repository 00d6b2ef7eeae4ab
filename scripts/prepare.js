// npm runs this when it packs the project or installs it from git, and also after any install in a clone. One that
// left out the dev dependencies has no compiler, and must still succeed.
import { existsSync } from "node:fs";

if (existsSync("node_modules/typescript")) await import("./build.js");
