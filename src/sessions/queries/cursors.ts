import { createCipheriv, createDecipheriv, randomBytes } from "node:crypto";
import { badField } from "../../protocol/parse.ts";
import type { Listing, Store } from "../../store/store.ts";
import { changeHidden } from "../state/hidden.ts";

const IV_BYTES = 12;
const TAG_BYTES = 16;
/** Every cursor is as long as that of the longest thread id, so that its length gives nothing away either. */
const TEXT_LENGTH = 148;

/**
 * A list's cursor names the last thread that was examined, which the caller may have no right to know of. So it is
 * encrypted, with a key that the pods share through the store, and it works only for the list that gave it.
 */
export class Cursors {
  readonly #store: Store;
  #key: Buffer | undefined;

  constructor(store: Store) {
    this.#store = store;
  }

  async seal(directory: string, { at, thread }: Listing): Promise<string> {
    const iv = randomBytes(IV_BYTES);
    const cipher = createCipheriv("aes-256-gcm", this.#key ?? (await this.#readKey()), iv).setAAD(
      Buffer.from(directory),
    );
    const sealed = [cipher.update(`${at} ${thread}`.padEnd(TEXT_LENGTH)), cipher.final()];
    return Buffer.concat([iv, cipher.getAuthTag(), ...sealed]).toString("base64url");
  }

  async open(directory: string, cursor: string): Promise<Listing> {
    // A store that has lost the key has been given another by now.
    const text =
      (this.#key && opened(this.#key, directory, cursor)) ?? opened(await this.#readKey(), directory, cursor);
    if (text === undefined)
      throw badField("cursor", 'The field "cursor" must be the cursor of an earlier page of this list.');
    const [at, thread = ""] = text.split(" ");
    return { at: Number(at), thread };
  }

  async #readKey(): Promise<Buffer> {
    const key = await changeHidden<string>(this.#store, "settings/cursor-key", ({ value }) =>
      value ? undefined : { value: randomBytes(32).toString("base64") },
    );
    return (this.#key = Buffer.from(key!, "base64"));
  }
}

function opened(key: Buffer, directory: string, cursor: string): string | undefined {
  const bytes = Buffer.from(cursor, "base64url");
  try {
    const decipher = createDecipheriv("aes-256-gcm", key, bytes.subarray(0, IV_BYTES), { authTagLength: TAG_BYTES });
    decipher.setAAD(Buffer.from(directory)).setAuthTag(bytes.subarray(IV_BYTES, IV_BYTES + TAG_BYTES));
    return Buffer.concat([decipher.update(bytes.subarray(IV_BYTES + TAG_BYTES)), decipher.final()]).toString();
  } catch {
    return undefined;
  }
}
