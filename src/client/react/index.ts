export type { Message } from "../index.ts";
