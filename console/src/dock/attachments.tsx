import { useEffect, useRef, useState } from "react";
import { useConnection } from "threadwire/react";
import { nameOf, type Attached } from "../messages/content.ts";
import { FileChip, isPicture, sizeOf, useObjectUrl } from "../messages/files.tsx";
import { IconButton } from "../parts/icon.tsx";
import { useKeptFiles } from "../shell/storage.ts";

/**
 * The files of a draft or an edit. They are stored only when the message is sent, so one that is removed costs nothing.
 */
export function useAttachments(name: string) {
  const limit = useConnection().info?.limits.attachment_bytes ?? Infinity;
  const [files, setFiles] = useKeptFiles(name);

  /** Takes the files that the gateway would, and throws to name one that it would not. */
  const add = (added: File[]) => {
    const fits = ({ size }: File) => size > 0 && size <= limit;
    setFiles([...files, ...added.filter(fits)]);
    const unfit = added.find((file) => !fits(file));
    if (unfit?.size === 0) throw new Error(`“${unfit.name}” is empty.`);
    if (unfit) throw new Error(`“${unfit.name}” is too large: a file may have up to ${sizeOf(limit)}.`);
  };
  return { files, setFiles, add };
}

export function AttachButton({ attach }: { attach: (files: File[]) => void }) {
  const picker = useRef<HTMLInputElement>(null);
  return (
    <>
      <IconButton className="attach" icon="clip" label="Attach files" onClick={() => picker.current!.click()} />
      <input
        ref={picker}
        type="file"
        multiple
        hidden
        onChange={({ target }) => {
          attach([...target.files!]);
          target.value = "";
        }}
      />
    </>
  );
}

interface Props {
  files: Attached[];
  /** Given while the files can still be changed. */
  remove?: (index: number) => void;
  /** How much of each file has been sent, from 0 to 1, while they are on their way. */
  progress?: number[] | undefined;
}

export function Previews({ files, remove, progress }: Props) {
  if (files.length === 0) return null;
  return (
    <ul className="previews" aria-label="Attached files">
      {files.map((file, at) => {
        const name = nameOf(file);
        return (
          <li key={`${at} ${name}`}>
            {file instanceof Blob && isPicture(file.type) ? (
              <Thumbnail file={file} name={name} />
            ) : (
              <FileChip name={name} bytes={file instanceof Blob ? file.size : file.bytes} />
            )}
            {progress && <progress aria-label={`Sending ${name}`} value={progress[at]} />}
            {remove && <IconButton icon="close" label={`Remove ${name}`} onClick={() => remove(at)} />}
          </li>
        );
      })}
    </ul>
  );
}

function Thumbnail({ file, name }: { file: Blob; name: string }) {
  const url = useObjectUrl(file);
  return <img src={url} alt={name} />;
}

/** Hears files that are dropped anywhere on the page, which the browser would otherwise open in its place. */
export function useDrops(dropped: (files: File[]) => void): boolean {
  const [over, setOver] = useState(false);
  useEffect(() => {
    const listening = new AbortController();
    const heard = (event: DragEvent) => {
      if (!event.dataTransfer?.types.includes("Files")) return;
      event.preventDefault();
      setOver(event.type === "dragover");
      if (event.type === "drop") dropped([...event.dataTransfer.files]);
    };
    for (const type of ["dragover", "dragleave", "drop"] as const)
      addEventListener(type, heard, { signal: listening.signal });
    return () => listening.abort();
  });
  return over;
}
