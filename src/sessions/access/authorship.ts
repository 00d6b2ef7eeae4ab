import type { Message, Origin } from "../../protocol/view.ts";
import { acceptContext } from "../input/accept.ts";
import type { Draft } from "../state/draft.ts";
import { documentNames, type RunRequest } from "../state/record.ts";
import type { Principal } from "./access.ts";

/** What a run's request keeps of the principal who asks for it. */
export function askedBy({ user, headers, budget, run, authored, borrowed }: Principal): Partial<RunRequest> {
  const started = run && { origin: "run" as const, descent: { root: run.root, depth: run.depth + 1 } };
  return { user, headers, budget, authored, borrowed, ...started };
}

/** The principal as which a run's graph calls its own gateway: the run's asker, as far as the request describes them. */
export function callerOf(run: string, graph: string, owner: string, request: RunRequest): Principal {
  const { user, headers, budget, descent, borrowed } = request;
  const { root = run, depth = 0 } = descent ?? {};
  return {
    id: user?.identity ?? owner,
    claims: user,
    user,
    headers,
    budget,
    borrowed,
    authored: true,
    run: { root, depth, graph },
  };
}

/** Who asked, as events and messages say it. */
export function askerOf({ user, origin }: RunRequest): { by?: string; origin?: Origin } {
  return { ...(user && { by: user.identity }), ...(origin && { origin }) };
}

/** The messages of a request, with its asker on those of the user. */
export function signed(messages: Message[], request: RunRequest): Message[] {
  return messages.map((message) => (message.kind === "user" ? { ...message, ...askerOf(request) } : message));
}

/** Forwarded headers may hold secrets, and a run that has ended has no more use for them. */
export async function eraseHeaders(draft: Draft, run: string): Promise<void> {
  const request = await draft.read<RunRequest>(documentNames.request(run));
  if (request?.headers) draft.write(documentNames.request(run), { ...request, headers: undefined });
}

/**
 * The request of a run that a principal makes out of an earlier one, which may be someone else's. It runs as that
 * principal, and never with another's context. If it `repeats` any of the earlier input, it gets only the permissions
 * which that input's authors had too, or text could be planted for someone with more to run.
 */
export async function requestFrom(
  draft: Draft,
  earlier: RunRequest,
  principal: Principal,
  { input, context, repeats }: Pick<RunRequest, "input" | "context"> & { repeats: boolean },
): Promise<RunRequest> {
  const [user, author] = [principal.user, earlier.user];
  const own = !user || !author || author.identity === user.identity;
  const request = {
    input,
    context: own && !context ? earlier.context : await acceptContext(draft, context),
    config: own ? earlier.config : undefined,
    assistantId: own ? earlier.assistantId : undefined,
    ...askedBy(principal),
    authored: principal.authored ?? earlier.authored,
  };
  return repeats ? repeating(request, earlier) : request;
}

/** The request of a run that acts on an earlier run's input, with only the permissions that the authors of both have. */
export function repeating(request: RunRequest, earlier: RunRequest | undefined): RunRequest {
  const [user, author] = [request.user, earlier?.user];
  if (!user || !author || (author.identity === user.identity && !earlier!.borrowed)) return request;
  const permissions = user.permissions.filter((permission) => author.permissions.includes(permission));
  return { ...request, user: { ...user, permissions }, borrowed: true };
}
