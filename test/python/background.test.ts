import { backgroundStories } from "../support/background.ts";
import { SECRET } from "../support/tokens.ts";
import { sharedPod } from "./support.ts";

backgroundStories(sharedPod("background", { flags: ["--jwt-secret", SECRET] }));
