import type { ComponentProps } from "react";

const PATHS = {
  archive: "M3 4h14v4H3zM4.5 8v8h11V8M8.5 11h3",
  branch: "M6 3v14M6 13c0-4 8-2 8-7M14 3v3M4 15l2 2 2-2M12 5l2-2 2 2",
  braces: "M7.5 4C4 4 7 10 3.5 10 7 10 4 16 7.5 16M12.5 4C16 4 13 10 16.5 10 13 10 16 16 12.5 16",
  check: "M4.5 10.5l3.5 3.5 7.5-8",
  clip: "M15.5 9.5l-5.6 5.6a3.4 3.4 0 0 1-4.8-4.8l6-6a2.3 2.3 0 0 1 3.2 3.2l-5.8 5.8a1.1 1.1 0 0 1-1.6-1.6L12 6.6",
  close: "M5 5l10 10M15 5L5 15",
  copy: "M7.5 7.5h9v9h-9zM12.5 4.5v-1h-9v9h1",
  down: "M10 4v12M5 11l5 5 5-5",
  download: "M10 3.5v9M6 9l4 4 4-4M4 16.5h12",
  edit: "M4 16l.8-3.6 8.7-8.7 2.8 2.8-8.7 8.7zM11.8 5.4l2.8 2.8",
  file: "M5 3h6.5L15 6.5V17H5zM11 3v4h4",
  left: "M12 5l-5 5 5 5",
  menu: "M3.5 5.5h13M3.5 10h13M3.5 14.5h13",
  plus: "M10 4v12M4 10h12",
  pulse: "M2.5 10h3.5l2.5-6 3 12 2.5-6h3.5",
  question: "M6.5 6.5a3.5 3.3 0 1 1 5 3c-1 .6-1.5 1.2-1.5 2.5M10 16.5v.1",
  redo: "M16 10a6 6 0 1 1-2-4.5L16 7.5M16 3.5v4h-4",
  right: "M8 5l5 5-5 5",
  search: "M9 4a5 5 0 1 0 0 10A5 5 0 0 0 9 4zM12.7 12.7l3.8 3.8",
  stop: "M6 6h8v8H6z",
  trash: "M4 6h12M8 6V3.5h4V6M5.5 6l.7 10.5h7.6L14.5 6",
  up: "M10 16V4M5 9l5-5 5 5",
};

export type IconName = keyof typeof PATHS;

export function Icon({ name }: { name: IconName }) {
  return (
    <svg className={`icon icon-${name}`} viewBox="0 0 20 20" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}

export function IconButton({
  icon,
  label,
  className = "",
  ...rest
}: { icon: IconName; label: string } & ComponentProps<"button">) {
  return (
    <button type="button" className={`icon-button ${className}`} aria-label={label} title={label} {...rest}>
      <Icon name={icon} />
    </button>
  );
}

const MARKS: Record<string, IconName> = {
  ok: "check",
  completed: "check",
  answered: "check",
  error: "close",
  failed: "close",
  rejected: "close",
  unknown: "question",
};

/** How a node, a tool call or an approval stands. */
export function Mark({ status }: { status: string }) {
  const icon = MARKS[status];
  return (
    <span className="mark" data-status={status} role="img" aria-label={status}>
      {icon && <Icon name={icon} />}
    </span>
  );
}
