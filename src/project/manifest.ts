import * as z from "zod/mini";
import { isFields } from "../protocol/parse.ts";
import type { Fields } from "../protocol/view.ts";
import { storeSettings } from "./store-settings.ts";

const reference = z.string().check(z.minLength(1));
const names = z.nullish(z.array(z.string()));

const httpSchema = z.looseObject({
  app: z.nullish(reference),
  cors: z.nullish(z.looseObject({ allow_origins: names })),
  // LangGraph's documentation spells these both ways.
  configurable_headers: z.nullish(z.looseObject({ includes: names, include: names, excludes: names, exclude: names })),
});

/** The keys of `langgraph.json` that matter here. */
export const manifestSchema = z.looseObject({
  graphs: z.record(z.string(), z.union([reference, z.looseObject({ path: reference })], 'expected "./file.ts:export"')),
  auth: z.optional(z.looseObject({ path: z.optional(reference) })),
  env: z.optional(
    z.union(
      [z.string(), z.record(z.string(), z.coerce.string()), z.array(z.string())],
      "expected a file name or an object",
    ),
  ),
  store: z.nullish(storeSettings),
  http: z.nullish(httpSchema),
});
export type Manifest = z.infer<typeof manifestSchema>;

/** These are honoured with all that is inside them, or only tell LangGraph's tools what to install. */
const UNDERSTOOD = new Set([
  ..."$schema node_version dependencies graphs env store auth.path auth.disable_studio_auth".split(" "),
  ..."python_version pip_config_file pip_installer keep_pkg_tools api_version source".split(" "),
  ..."http.app http.cors.allow_origins".split(" "),
  ..."includes include excludes exclude".split(" ").map((key) => `http.configurable_headers.${key}`),
]);
const GROUPS = new Set(["auth", "http", "http.cors", "http.configurable_headers", "checkpointer"]);

const FIXES: [keys: RegExp, fix: string][] = [
  [/^checkpointer\.ttl$/, "to delete idle threads, pass --thread-ttl, such as --thread-ttl 30d"],
  [/^checkpointer/, "threads are kept by the gateway's own store"],
  [/^ui(_config)?$/, "components are not hosted; bundle them with your page, which still gets their messages"],
  [/^http\.cors\.allow_origin_regex$/, "list each origin in http.cors.allow_origins"],
  [/^http\.cors\./, "a listed origin may use every method and header, with credentials"],
  [/^http\.disable_/, "those routes are served; refuse them in a middleware of http.app, or at your proxy"],
  [/^http\.mount_prefix$/, "set the option basePath"],
  [
    /^http\.enable_custom_route_auth$/,
    "the routes of http.app are behind auth, unless the option publicRoutes lists them",
  ],
  [/^http\.middleware_order$/, "auth always comes before the middleware of http.app"],
  [/^(dockerfile_lines|base_image|image_distro)$/, "put what the image needs in your own Dockerfile"],
];

/** A sentence for each key that has no effect here, with what to do instead. */
export function ignoredKeys(fields: Fields, prefix = ""): string[] {
  return Object.entries(fields).flatMap(([key, value]) => {
    const path = prefix + key;
    // LangChain's templates have empty settings, such as "dockerfile_lines": [].
    if (UNDERSTOOD.has(path) || value === null || (Array.isArray(value) && value.length === 0)) return [];
    if (GROUPS.has(path) && isFields(value)) return ignoredKeys(value, `${path}.`);
    const fix = FIXES.find(([keys]) => keys.test(path))?.[1] ?? "Threadwire has no such setting";
    return `"${path}" in langgraph.json is ignored: ${fix}`;
  });
}

/** The exact origins that `http.cors` allows. A pattern would let any page use a signed-in browser's cookies. */
export function originsOf({ http }: Manifest, warn: (message: string) => void): string[] {
  return (http?.cors?.allow_origins ?? []).flatMap((given) => {
    const url = given.includes("*") || !URL.canParse(given) ? undefined : new URL(given);
    if (url?.host) return `${url.protocol}//${url.host}`;
    warn(`"${given}" in http.cors.allow_origins is ignored: list each origin, such as https://app.example.com`);
    return [];
  });
}

export function headersOf({ http }: Manifest): { include: string[]; exclude: string[] } | undefined {
  const given = http?.configurable_headers;
  if (!given) return undefined;
  return { include: given.includes ?? given.include ?? [], exclude: given.excludes ?? given.exclude ?? [] };
}
