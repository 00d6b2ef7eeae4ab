import { join } from "node:path";
import { sharing } from "../engines/pool/shares.ts";
import { PYTHON } from "./support.ts";

sharing(PYTHON, [join(import.meta.dirname, "echo.py")]);
