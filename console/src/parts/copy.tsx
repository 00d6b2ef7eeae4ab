import { useState } from "react";
import { IconButton } from "./icon.tsx";
import { usePrompts } from "./prompts.tsx";

/** Browsers lend the clipboard only to pages on HTTPS or loopback. */
export function CopyButton({ label, text }: { label: string; text: string }) {
  const { report } = usePrompts();
  const [copied, setCopied] = useState(false);
  if (!isSecureContext) return null;
  return (
    <IconButton
      icon={copied ? "check" : "copy"}
      label={label}
      onBlur={() => setCopied(false)}
      onClick={() => report(navigator.clipboard.writeText(text).then(() => setCopied(true)))}
    />
  );
}
