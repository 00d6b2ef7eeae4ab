import { useValues } from "threadwire/react";
import { brief, Data, isFields, type Fields } from "../parts/data.tsx";
import { Fold } from "../parts/fold.tsx";
import { Link } from "../parts/markdown.tsx";

/** The fields of the graph's state that the gateway shows. */
export function Values({ id }: { id: string }) {
  return Object.entries(useValues(id)).map(([name, value]) => {
    const sources = sourcesIn(value);
    const gist = sources ? sources.map(titleOf).join(" · ") : brief(value);
    const summary = (
      <>
        <code>{name}</code>
        {Array.isArray(value) && <span className="chip">{value.length}</span>}
        <span className="gist">{gist}</span>
      </>
    );
    return (
      <Fold key={name} className="card value" summary={summary}>
        {sources ? <Sources sources={sources} /> : <Data value={value} />}
      </Fold>
    );
  });
}

/** Any list of things that have an address counts as sources. */
function sourcesIn(value: unknown): Fields[] | undefined {
  const linked = (item: unknown): item is Fields => isFields(item) && typeof item.url === "string";
  return Array.isArray(value) && value.length > 0 && value.every(linked) ? value : undefined;
}

function titleOf({ title, url }: Fields): string {
  return brief(title ?? url);
}

function Sources({ sources }: { sources: Fields[] }) {
  return (
    <ol className="sources">
      {sources.map((source, at) => {
        const { title: _, url, ...rest } = source;
        return (
          <li key={at}>
            <Link href={url}>{titleOf(source)}</Link>
            {Object.entries(rest).map(([name, value]) => (
              <p key={name}>{typeof value === "string" ? value : brief({ [name]: value })}</p>
            ))}
          </li>
        );
      })}
    </ol>
  );
}
