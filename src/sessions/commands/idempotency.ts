import type { Command } from "../../protocol/commands.ts";
import { ProtocolError } from "../../protocol/errors.ts";
import type { Principal } from "../access/access.ts";
import { digest } from "../digest.ts";
import type { Draft } from "../state/draft.ts";
import { documentNames } from "../state/record.ts";

const KEY_MS = 86_400_000;

interface Remembered {
  content: string;
  result: object;
  at: number;
}

/** Applies a command unless its key was used before. The result is stored in the commit that makes the change. */
export async function once(
  draft: Draft,
  principal: Principal,
  command: Command & { key?: string },
  apply: () => Promise<object>,
): Promise<object> {
  if (command.key === undefined) return apply();
  const name = documentNames.key(digest([principal.id, command.key]));
  const content = digest(command);
  const earlier = await draft.read<Remembered>(name);
  if (earlier && draft.now - earlier.at < KEY_MS) {
    if (earlier.content === content) return earlier.result;
    throw new ProtocolError("conflict", `The key "${command.key}" was used for a different command.`);
  }
  const result = await apply();
  draft.write(name, { content, result, at: draft.now } satisfies Remembered);
  return result;
}
