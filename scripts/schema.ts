// Writes the protocol to docs/schema, for clients in other languages.
import { mkdirSync, writeFileSync } from "node:fs";
import { documents } from "./schema/documents.ts";

mkdirSync("docs/schema", { recursive: true });
for (const [name, text] of Object.entries(await documents())) writeFileSync(`docs/schema/${name}`, text);
