import { conformance } from "../engines/conformance/suite.ts";
import { projectAt, PYTHON } from "./support.ts";

conformance({ project: projectAt("conformance"), flags: ["--python", PYTHON] });
