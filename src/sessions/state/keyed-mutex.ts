export { KeyedMutex } from "../../async/mutex.ts";
