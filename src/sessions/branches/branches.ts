import type { Alternatives } from "../../protocol/view.ts";
import type { ForkPoint, Tip } from "../state/record.ts";

/** A stretch of messages from a fork point to a tip. The first branch, the trunk, has no fork point. */
export interface Branch {
  tip: Tip;
  fork?: {
    from: ForkPoint;
    /** The branch's first message, and the message at the same position in the branch that it leaves. */
    first: string;
    displaced: string;
  };
}

/** Forking at a branch's first message makes a sibling of that branch, not a child. */
export function forkPointAt(branches: Branch[], branch: number, at: number): ForkPoint {
  const from = branches[branch]?.fork?.from;
  return from?.at === at ? from : { branch, at };
}

/** The first message of each branch that meets at the fork point, oldest first. Empty where none was forked yet. */
export function siblingsAt(branches: Branch[], { branch, at }: ForkPoint): string[] {
  const forks = branches.flatMap(({ fork }) => (fork?.from.branch === branch && fork.from.at === at ? fork : []));
  return forks[0] ? [forks[0].displaced, ...forks.map((fork) => fork.first)] : [];
}

export function alternativesByMessage(branches: Branch[]): Map<string, Alternatives> {
  const groups = new Map<string, string[]>();
  for (const { fork } of branches) {
    if (!fork) continue;
    const ids = groups.get(fork.displaced) ?? [fork.displaced];
    ids.push(fork.first);
    groups.set(fork.displaced, ids);
  }
  return new Map([...groups.values()].flatMap((ids) => ids.map((id, index) => [id, { index, ids }] as const)));
}

/** The tips of the branches that pass through the message at this position, latest first. */
export function tipsThrough(branches: Branch[], { branch, at }: ForkPoint): [Tip, ...Tip[]] {
  const through = new Set([branch]);
  // A branch always comes after the one that it leaves.
  for (const [index, { fork }] of branches.entries()) {
    if (fork && through.has(fork.from.branch) && fork.from.at > at) through.add(index);
  }
  return [...through].map((index) => branches[index]!.tip).sort((a, b) => b.order - a.order) as [Tip, ...Tip[]];
}
