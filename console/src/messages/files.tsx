import { useEffect, useRef, useState } from "react";
import { useClient, useConnection } from "threadwire/react";
import { isFields, type Fields } from "../parts/data.tsx";
import { Icon, IconButton } from "../parts/icon.tsx";
import { usePrompts } from "../parts/prompts.tsx";
import { Link } from "../text/markdown.tsx";
import { nameOf } from "./content.ts";

/** The formats that every browser draws, and that cannot hold a script. */
export function isPicture(type: unknown): boolean {
  return typeof type === "string" && /^image\/(png|jpeg|gif|webp|avif|bmp)\b/.test(type);
}

export function sizeOf(bytes: number): string {
  if (bytes < 1024) return `${bytes} B`;
  return bytes < 2 ** 20 ? `${Math.round(bytes / 1024)} KB` : `${Number((bytes / 2 ** 20).toFixed(1))} MB`;
}

export function useObjectUrl(blob: Blob | undefined): string | undefined {
  const [url, setUrl] = useState<string>();
  useEffect(() => {
    if (!blob) return undefined;
    const made = URL.createObjectURL(blob);
    setUrl(made);
    return () => URL.revokeObjectURL(made);
  }, [blob]);
  return url;
}

export function FileChip({ name, bytes }: { name: string; bytes?: unknown }) {
  return (
    <span className="file">
      <Icon name="file" />
      <span>{name}</span>
      {typeof bytes === "number" && <small>{sizeOf(bytes)}</small>}
    </span>
  );
}

interface Props {
  thread: string;
  blocks: Fields[];
  /** The model refused them. */
  leftOut?: boolean | undefined;
}

/** The files of a message, or of a tool's result. */
export function Files({ thread, blocks, leftOut }: Props) {
  if (blocks.length === 0) return null;
  return (
    <div className="files" data-left-out={leftOut}>
      {blocks.map((block, at) =>
        block.type === "attachment" ? (
          <Stored key={at} thread={thread} block={block} />
        ) : (
          <Inline key={at} block={block} />
        ),
      )}
      {leftOut && (
        <p className="caution">Left out: the model could not take {blocks.length > 1 ? "these files" : "this file"}.</p>
      )}
    </div>
  );
}

/** A file at an address is only linked, as loading it would tell its host who is reading. */
function Inline({ block }: { block: Fields }) {
  const { image_url, url, data, mimeType = block.mime_type } = block;
  const given = isFields(image_url) ? image_url.url : (image_url ?? url);
  const address = typeof data === "string" ? `data:${String(mimeType)};base64,${data}` : given;
  if (typeof address === "string" && address.startsWith("data:") && isPicture(address.slice(5, 30)))
    return (
      <Picture url={address} name={nameOf(block)} save={() => download(address, fileNameOf(block, address.slice(5)))} />
    );
  return (
    <Link href={address}>
      <FileChip name={nameOf(block)} />
    </Link>
  );
}

function Stored({ thread: threadId, block }: { thread: string; block: Fields }) {
  const thread = useClient().thread(threadId);
  const online = useConnection().status === "open";
  const { report } = usePrompts();
  const id = String(block.attachment_id);
  const name = nameOf(block);
  const button = useRef<HTMLButtonElement>(null);
  const [picture, setPicture] = useState<Blob>();
  const url = useObjectUrl(picture);

  // A picture is fetched as it comes near the screen. One that cannot be fetched stays a file, which says why on a click.
  const wanted = isPicture(block.media_type) && online && !picture;
  useEffect(() => {
    if (!wanted) return undefined;
    const leaving = new AbortController();
    const observer = new IntersectionObserver((entries) => {
      if (!entries.at(-1)!.isIntersecting) return;
      observer.disconnect();
      thread.download(id, { signal: leaving.signal }).then(setPicture, () => {});
    });
    observer.observe(button.current!);
    return () => {
      observer.disconnect();
      leaving.abort();
    };
  }, [wanted, thread, id]);

  const save = async () => {
    // With its own type, a page or an SVG could be opened as a part of this site.
    const href = URL.createObjectURL(
      new Blob([picture ?? (await thread.download(id))], { type: "application/octet-stream" }),
    );
    download(href, fileNameOf(block, String(block.media_type)));
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  };
  if (url) return <Picture url={url} name={name} save={() => report(save(), "Not saved.")} />;
  return (
    <button
      ref={button}
      className={isPicture(block.media_type) ? "picture" : "download"}
      title="Download"
      onClick={() => report(save(), "Not downloaded.")}
    >
      <FileChip name={name} bytes={block.bytes} />
    </button>
  );
}

/** A picture that a model made has no name, and needs an extension for other programs to open it. */
function fileNameOf(block: Fields, type: string): string {
  const name = nameOf(block);
  const extension = /^\w+\/([a-z\d]+)(?=$|[;,+])/.exec(type)?.[1];
  return block.name || name.includes(".") || !extension ? name : `${name}.${extension}`;
}

function download(href: string, name: string): void {
  Object.assign(document.createElement("a"), { href, download: name }).click();
}

/** Its height is fixed until it is enlarged, so that the transcript does not move as pictures arrive. */
function Picture({ url, name, save }: { url: string; name: string; save: () => void }) {
  const [large, setLarge] = useState(false);
  return (
    <div className="frame">
      <button className="picture" aria-expanded={large} onClick={() => setLarge(!large)}>
        <img src={url} alt={name} />
      </button>
      <IconButton icon="download" label={`Save ${name}`} onClick={save} />
    </div>
  );
}
