import { useState } from "react";
import { useMessage, useValues } from "threadwire/react";
import { brief, Data, isFields, type Fields } from "../parts/data.tsx";
import { Fold } from "../parts/fold.tsx";
import { Icon, Mark } from "../parts/icon.tsx";
import { Code } from "../text/code.tsx";
import { Link, Markdown } from "../text/markdown.tsx";

/** The fields of the graph's state that the gateway shows, unless they are empty. */
export function Values({ id, running }: { id: string; running: boolean }) {
  return <Cards values={useValues(id)} running={running} />;
}

/** The values as the run of an earlier input left them. */
export function Result({ thread, id }: { thread: string; id: string }) {
  const message = useMessage(thread, id);
  return (
    <div className="result">{message?.kind === "user" && <Cards values={message.values ?? {}} running={false} />}</div>
  );
}

function Cards({ values, running }: { values: Fields; running: boolean }) {
  return Object.entries(values)
    .filter(
      ([, value]) => value !== null && value !== "" && (typeof value !== "object" || Object.keys(value).length > 0),
    )
    .map(([name, value]) => <Value key={name} name={name} value={value} running={running} />);
}

function Value({ name, value, running }: { name: string; value: unknown; running: boolean }) {
  const sources = sourcesIn(value);
  const todos = todosIn(value);
  const files = name.toLowerCase().endsWith("files") ? filesIn(value) : undefined;
  const done = todos?.filter(({ status }) => status === "completed");
  const count = todos
    ? `${done!.length} / ${todos.length}`
    : (files ?? (Array.isArray(value) ? value : undefined))?.length;
  const gist =
    sources?.map(titleOf).join(" · ") ??
    files?.map(({ path }) => path).join(" · ") ??
    (todos ? todos.find(({ status }) => status === "in_progress")?.content : brief(value));
  const summary = (
    <>
      <code>{name}</code>
      {count !== undefined && <span className="chip">{count}</span>}
      <span className="gist">{gist}</span>
    </>
  );
  return (
    <Fold className="card value" summary={summary} open={todos !== undefined}>
      {sources ? (
        <Sources sources={sources} />
      ) : todos ? (
        <Checklist todos={todos} running={running} />
      ) : files ? (
        <FileViewer files={files} />
      ) : (
        <Data value={value} />
      )}
    </Fold>
  );
}

interface Todo {
  content: string;
  status: string;
}

/** The list that LangChain's `todoListMiddleware` and deep agents keep. */
function todosIn(value: unknown): Todo[] | undefined {
  const isTodo = (item: unknown): item is Todo =>
    isFields(item) &&
    typeof item.content === "string" &&
    ["pending", "in_progress", "completed"].includes(item.status as string);
  return Array.isArray(value) && value.every(isTodo) ? value : undefined;
}

function Checklist({ todos, running }: { todos: Todo[]; running: boolean }) {
  return (
    <ul className="checklist">
      {todos.map(({ content, status }, at) => (
        <li key={at} data-status={status}>
          <Mark status={status !== "in_progress" ? status : running ? "running" : "paused"} />
          <span dir="auto">{content}</span>
        </li>
      ))}
    </ul>
  );
}

interface File {
  path: string;
  /** Undefined for a file that is not text. */
  text: string | undefined;
}

/** Files by their paths. Each is its text or, as deep agents keep them, has a `content` of text, lines or bytes. */
function filesIn(value: unknown): File[] | undefined {
  if (!isFields(value)) return undefined;
  if (!Object.values(value).every((file) => typeof file === "string" || (isFields(file) && "content" in file)))
    return undefined;
  return Object.entries(value).map(([path, file]) => {
    const content = isFields(file) ? file.content : file;
    const text = Array.isArray(content) ? content.join("\n") : content;
    return { path, text: typeof text === "string" ? text : undefined };
  });
}

function FileViewer({ files }: { files: File[] }) {
  const [chosen, setChosen] = useState<string>();
  const [source, setSource] = useState(false);
  const { path, text } = files.find((file) => file.path === chosen) ?? files[0]!;
  const extension = /\.(\w+)$/.exec(path)?.[1]?.toLowerCase();
  return (
    <div className="viewer">
      <div className="viewer-files">
        {files.map((file) => (
          <button
            key={file.path}
            className="quiet"
            aria-pressed={file.path === path}
            onClick={() => setChosen(file.path)}
          >
            <Icon name="file" />
            <span>{file.path}</span>
          </button>
        ))}
      </div>
      {extension === "md" && (
        <button className="quiet" aria-pressed={source} onClick={() => setSource(!source)}>
          Source
        </button>
      )}
      <div className="viewer-text" key={path} tabIndex={0}>
        {text === undefined ? (
          <p className="muted">This file is not text.</p>
        ) : extension === "md" && !source ? (
          <Markdown text={text} streaming={false} />
        ) : (
          <Code code={text} language={extension} />
        )}
      </div>
    </div>
  );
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
