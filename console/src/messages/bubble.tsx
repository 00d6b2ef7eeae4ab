import { Data, FieldList } from "../parts/data.tsx";
import { Fold } from "../parts/fold.tsx";
import { fieldsIn, filesIn, textIn, type Sent } from "./content.ts";
import { Files } from "./files.tsx";

/** What a user sent. */
export function Bubble({ thread, sent }: { thread: string; sent: Sent & { files_left_out?: boolean | undefined } }) {
  const text = textIn(sent);
  const files = filesIn(sent.input);
  const fields = fieldsIn(sent.input);
  return (
    <>
      <Files thread={thread} blocks={files} leftOut={sent.files_left_out} />
      {(text || fields || (sent.input && files.length === 0)) && (
        <div className="bubble">
          {text ? (
            <p className="plain" dir="auto">
              {text}
            </p>
          ) : fields ? (
            <FieldList fields={fields} />
          ) : (
            <Data value={sent.input} />
          )}
          {text && fields && (
            <Fold className="line" summary="Input">
              <FieldList fields={fields} />
            </Fold>
          )}
        </div>
      )}
    </>
  );
}
