import { Component, type ReactNode } from "react";

interface Props {
  /** What is drawn in place of children that throw. */
  fallback: ReactNode;
  children: ReactNode;
}

/** React empties the whole page when a component throws, and what graphs and models write can make a library do so. */
export class Boundary extends Component<Props, { failed: boolean }> {
  override state = { failed: false };

  static getDerivedStateFromError() {
    return { failed: true };
  }

  override render() {
    return this.state.failed ? this.props.fallback : this.props.children;
  }
}

export function NotDrawn({ what }: { what: string }) {
  return (
    <p className="problem" role="alert">
      {what} could not be drawn. The browser's console has the cause.
    </p>
  );
}
