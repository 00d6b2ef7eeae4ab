import { useState } from "react";
import { useThread } from "threadwire/react";
import { Fold } from "../parts/fold.tsx";
import { useServerApi } from "../shell/server-api.ts";
import { Entry } from "./state.tsx";

const PAGE = 50;

/** Long-term memory, by namespace. It is read again whenever the thread's run starts, pauses or ends. */
export function Memory({ id }: { id: string }) {
  const { run } = useThread(id);
  const version = `${run?.run_id} ${run?.status}`;
  return <Namespaces offset={0} version={version} />;
}

function Namespaces({ offset, version }: { offset: number; version: string }) {
  const reading = useServerApi<{ namespaces: string[][] }>("store/namespaces", { limit: PAGE, offset }, version);
  const [more, setMore] = useState(false);
  if (reading.status === "loading") return null;
  if (reading.status === "failed") return <p className="problem">The memory could not be read.</p>;
  if (reading.status === "closed") {
    return (
      <p className="muted">
        This gateway keeps long-term memory private. Without auth, a graph's rule <code>debug: true</code> shows it.
        With auth, an <code>Auth</code> handler for <code>store</code> does.
      </p>
    );
  }
  const { namespaces } = reading.body;
  if (namespaces.length + offset === 0) return <p className="muted">Nothing is remembered yet.</p>;
  return (
    <>
      {namespaces.map((namespace) => (
        <Fold
          key={namespace.join(".")}
          className="namespace"
          open={namespaces.length <= 3}
          summary={<b className="gist">{namespace.join(" / ")}</b>}
        >
          <Items namespace={namespace} offset={0} version={version} />
        </Fold>
      ))}
      {namespaces.length === PAGE &&
        (more ? <Namespaces offset={offset + PAGE} version={version} /> : <More show={() => setMore(true)} />)}
    </>
  );
}

interface Item {
  namespace: string[];
  key: string;
  value: unknown;
}

/** The items in a namespace and in those below it. */
function Items({ namespace, offset, version }: { namespace: string[]; offset: number; version: string }) {
  const search = { namespace_prefix: namespace, limit: PAGE, offset };
  const reading = useServerApi<{ items: Item[] }>("store/items/search", search, version);
  const [more, setMore] = useState(false);
  if (reading.status === "loading") return null;
  if (reading.status !== "read") return <p className="problem">These items could not be read.</p>;
  const { items } = reading.body;
  return (
    <>
      {items.map((item) => {
        const name = [...item.namespace.slice(namespace.length), item.key].join(" / ");
        return <Entry key={name} name={name} value={item.value} />;
      })}
      {items.length === PAGE &&
        (more ? (
          <Items namespace={namespace} offset={offset + PAGE} version={version} />
        ) : (
          <More show={() => setMore(true)} />
        ))}
    </>
  );
}

function More({ show }: { show: () => void }) {
  return (
    <button className="quiet" onClick={show}>
      Show more
    </button>
  );
}
