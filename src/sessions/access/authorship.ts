import { acceptContext } from "../input/accept.ts";
import type { Draft } from "../state/draft.ts";
import type { RunRequest } from "../state/record.ts";
import type { Principal, User } from "./access.ts";

/**
 * The request of a run that a principal makes out of an earlier one, which may be someone else's. It runs as that
 * principal, and never with another's context. If it `repeats` any of the earlier input, it gets only the permissions
 * which that input's authors had too, or text could be planted for someone with more to run.
 */
export async function requestFrom(
  draft: Draft,
  earlier: RunRequest,
  { user, headers }: Principal,
  { input, context, repeats }: Pick<RunRequest, "input" | "context"> & { repeats: boolean },
): Promise<RunRequest> {
  const author = earlier.user as User | undefined;
  const own = !user || !author || author.identity === user.identity;
  const request = {
    input,
    context: own && !context ? earlier.context : await acceptContext(draft, context),
    user,
    config: own ? earlier.config : undefined,
    assistantId: own ? earlier.assistantId : undefined,
    headers,
  };
  return repeats ? repeating(request, earlier) : request;
}

/** The request of a run that acts on an earlier run's input, with only the permissions that the authors of both have. */
export function repeating(request: RunRequest, earlier: RunRequest | undefined): RunRequest {
  const [user, author] = [request.user, earlier?.user] as (User | undefined)[];
  if (!user || !author || (author.identity === user.identity && !earlier!.borrowed)) return request;
  const permissions = user.permissions.filter((permission) => author.permissions.includes(permission));
  return { ...request, user: { ...user, permissions }, borrowed: true };
}
