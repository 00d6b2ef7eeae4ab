export { ProtocolError } from "../protocol/errors.ts";
export type { Message, ThreadView } from "../protocol/view.ts";
