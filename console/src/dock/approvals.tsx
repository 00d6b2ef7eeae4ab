import { useEffect, useRef } from "react";
import { ProtocolError, reviewOf, type MessageOf } from "threadwire/client";
import { useApprovals, useClient, usePending, useThread } from "threadwire/react";
import { ignoreSecondClick } from "../parts/presses.ts";
import { usePrompts } from "../parts/prompts.tsx";
import { useDesk } from "../shell/storage.ts";
import { Calls } from "./calls.tsx";
import { answerDraft, forgetAnswers } from "./drafts.ts";
import { Question } from "./question.tsx";

const NOT_USED = "Your answer was not used: this approval was answered elsewhere first, or its run was stopped.";

export function Approvals({ id }: { id: string }) {
  const approvals = useApprovals(id);
  const live = useThread(id).status === "live";
  const desk = useDesk();
  useEffect(() => {
    if (live)
      forgetAnswers(
        desk,
        id,
        approvals.map((approval) => approval.id),
      );
  }, [live, id, approvals]);
  return approvals.map((approval) => <Panel key={approval.id} thread={id} approval={approval} />);
}

function Panel({ thread: threadId, approval }: { thread: string; approval: MessageOf<"approval"> }) {
  const thread = useClient().thread(threadId);
  const { tell } = usePrompts();
  const waits = usePending(threadId).some(
    ({ command, error }) => command.type === "resume" && approval.id in command.answers && !error,
  );

  // Someone who has begun an answer, and sees the panel go, would take it that theirs was the one.
  const begun = useRef(false);
  const begin = () => void (begun.current = true);
  useEffect(
    () => () => {
      const now = thread.state.view?.messages.findLast(({ id }) => id === approval.id);
      if (begun.current && now?.kind === "approval" && now.status === "answered") tell({ words: NOT_USED });
    },
    [thread, approval.id, tell],
  );

  const answer = async (value: unknown) => {
    begun.current = false;
    try {
      await thread.answer(approval.id, value);
    } catch (error) {
      if (!(error instanceof ProtocolError) || error.code !== "conflict" || error.details?.withdrawn) throw error;
      tell({ words: NOT_USED });
    }
  };
  const review = reviewOf(approval);
  return (
    <fieldset
      className="approval-panel"
      aria-label="Approval"
      data-place={`approval ${approval.id}`}
      disabled={waits}
      onClickCapture={(event) => {
        ignoreSecondClick(event);
        if (!event.defaultPrevented && (event.target as Element).closest("button")) begin();
      }}
      onInput={begin}
    >
      {review ? (
        <Calls draft={answerDraft(threadId, approval.id)} review={review} answer={answer} />
      ) : (
        <Question thread={threadId} approval={approval} answer={answer} />
      )}
    </fieldset>
  );
}
