import { useEffect, useRef, useState } from "react";
import type { Attachment, Client } from "threadwire/client";
import { useClient, useConnection } from "threadwire/react";
import { IconButton } from "../parts/icon.tsx";
import { wordsFor } from "../parts/refusals.ts";
import { useHeldTab } from "../shell/tab.ts";
import { FileChip, isPicture, sizeOf, useObjectUrl } from "../messages/files.tsx";

interface Chosen {
  key: number;
  file: File;
  /** From 0 to 1, while it is being sent. */
  progress?: number | undefined;
  /** Where it has been stored, so that a second try does not store it again. */
  stored?: { thread: string; attachment: Attachment };
}

/** Files wait in memory, by draft, while their thread is not on the page. */
const shelves = new WeakMap<Client, Map<string, Chosen[]>>();
let keys = 0;

/** The files of a draft. They are stored only when the message is sent, so one that is removed costs nothing. */
export function useAttachments(draft: string) {
  const client = useClient();
  const { info, status } = useConnection();
  const shelf = shelves.get(client) ?? shelves.set(client, new Map()).get(client)!;
  const [chosen, setChosen] = useState(shelf.get(draft) ?? []);
  const sending = useRef<AbortController>(undefined);
  useHeldTab(chosen.length > 0);

  const change = (make: (before: Chosen[]) => Chosen[]) =>
    setChosen(shelf.set(draft, make(shelf.get(draft) ?? [])).get(draft)!);
  const note = (key: number, news: Partial<Chosen>) =>
    change((all) => all.map((each) => (each.key === key ? { ...each, ...news } : each)));

  /** Takes the files that the gateway would, and throws to name one that it would not. */
  const add = (files: File[]) => {
    const limit = info?.limits.attachment_bytes ?? Infinity;
    const fits = ({ size }: File) => size > 0 && size <= limit;
    change((all) => [...all, ...files.filter(fits).map((file) => ({ key: keys++, file }))]);
    const unfit = files.find((file) => !fits(file));
    if (unfit?.size === 0) throw new Error(`“${unfit.name}” is empty.`);
    if (unfit) throw new Error(`“${unfit.name}” is too large: a file may have up to ${sizeOf(limit)}.`);
  };

  const remove = (key: number) => {
    sending.current?.abort();
    change((all) => all.filter((each) => each.key !== key));
  };

  /** Stores each file with the thread, and gives the blocks that refer to them. */
  const upload = async (holder: () => Promise<string>) => {
    if (status !== "open")
      throw new Error("Files cannot be sent while you are offline. They stay here until you send again.");
    const { signal } = (sending.current = new AbortController());
    const thread = await holder();
    const blocks = [];
    for (const { key, file, stored } of chosen) {
      try {
        note(key, { progress: 0 });
        const attachment =
          stored?.thread === thread
            ? stored.attachment
            : await client.thread(thread).upload(file, { signal, onProgress: (progress) => note(key, { progress }) });
        note(key, { stored: { thread, attachment } });
        blocks.push({ type: "attachment", ...attachment });
      } catch (error) {
        throw new Error(signal.aborted ? "Not sent." : `“${file.name}” was not sent. ${wordsFor(error)}`);
      } finally {
        note(key, { progress: undefined });
      }
    }
    change((all) => all.filter(({ key }) => !chosen.some((each) => each.key === key)));
    return { thread, blocks };
  };

  return { chosen, add, remove, upload };
}

export function Previews({ chosen, remove }: { chosen: Chosen[]; remove: (key: number) => void }) {
  if (chosen.length === 0) return null;
  return (
    <ul className="previews" aria-label="Attached files">
      {chosen.map(({ key, file, progress }) => (
        <li key={key}>
          {isPicture(file.type) ? <Thumbnail file={file} /> : <FileChip name={file.name} bytes={file.size} />}
          {progress !== undefined && <progress aria-label={`Sending ${file.name}`} value={progress} />}
          <IconButton icon="close" label={`Remove ${file.name}`} onClick={() => remove(key)} />
        </li>
      ))}
    </ul>
  );
}

function Thumbnail({ file }: { file: File }) {
  const url = useObjectUrl(file);
  return <img src={url} alt={file.name} />;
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
