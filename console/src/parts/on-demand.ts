import { useEffect, useState } from "react";

/**
 * Makes a hook for a part of the console that is fetched only once something needs it. The hook gives undefined until
 * the part is there, and null if it could not be fetched, so that its caller can do without.
 */
export function onDemand<Module>(load: () => Promise<Module>): (needed?: boolean) => Module | null | undefined {
  let loaded: Module | undefined;
  return function useModule(needed = true) {
    const [module, setModule] = useState<Module | null | undefined>(loaded);
    useEffect(() => {
      if (!needed) return;
      load().then(
        (fetched) => setModule((loaded = fetched)),
        () => setModule(null),
      );
    }, [needed]);
    return module;
  };
}
