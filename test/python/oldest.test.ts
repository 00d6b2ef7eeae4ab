import { conformance } from "../engines/conformance/suite.ts";
import { OLDEST_PYTHON, projectAt } from "./support.ts";

conformance({ project: projectAt("conformance"), flags: ["--python", OLDEST_PYTHON] });
