import { useValues } from "threadwire/react";
import { brief, pretty } from "../parts/data.tsx";
import { Fold } from "../parts/fold.tsx";
import { Code } from "../text/code.tsx";

export function State({ id }: { id: string }) {
  const fields = Object.entries(useValues(id));
  return (
    <>
      {fields.map(([name, value]) => (
        <Entry key={name} name={name} value={value} open />
      ))}
      <p className="muted note">
        {fields.length === 0 ? "No field is shown." : "The messages are in the transcript."} The graph's{" "}
        <code>values</code> rule says which fields clients see, and <code>threadwire dev</code> shows all.
      </p>
    </>
  );
}

/** A named value, which unfolds to its JSON. */
export function Entry({ name, value, open }: { name: string; value: unknown; open?: boolean }) {
  const summary = (
    <>
      <code>{name}</code>
      <span className="gist">{brief(value)}</span>
    </>
  );
  return (
    <Fold className="entry-value" summary={summary} open={open}>
      <Code code={pretty(value)} language="json" />
    </Fold>
  );
}
