import * as z from "zod/mini";
import { commandSchemas, resultSchemas } from "../../src/protocol/commands.ts";
import { errorSchema } from "../../src/protocol/errors.ts";
import { envelopeSchema, payloadSchemas } from "../../src/protocol/events.ts";
import { replySchema, snapshotSchema, unsubscribedSchema } from "../../src/protocol/frames.ts";
import { listFrameSchemas } from "../../src/protocol/list.ts";
import { alternativesSchema, messageSchema, runViewSchema, threadViewSchema } from "../../src/protocol/view.ts";

type Schemas = Record<string, z.ZodMiniType>;

/** Names such as TextDeltaEvent, which code generators turn into types. */
function named<Schema>(
  schemas: Record<string, Schema>,
  suffix: string,
  make: (schema: Schema, type: string) => z.ZodMiniType,
): Schemas {
  const pascal = (type: string) => type.replaceAll(/(?:^|[._])(.)/g, (_, letter: string) => letter.toUpperCase());
  return Object.fromEntries(
    Object.entries(schemas).map(([type, schema]) => [pascal(type) + suffix, make(schema, type)]),
  );
}

const id = z.union([z.string(), z.number()]);

export const commands = named(commandSchemas, "Command", ({ shape }, type) =>
  z.strictObject({ id: z.optional(id), type: z.literal(type), ...shape }),
);

export const serverFrames: Schemas = {
  Reply: replySchema,
  Snapshot: snapshotSchema,
  Unsubscribed: unsubscribedSchema,
  ...named<z.ZodMiniType>(listFrameSchemas, "", (frame) => frame),
  ...named(payloadSchemas, "Event", (payload, type) =>
    z.object({ ...envelopeSchema.shape, type: z.literal(type), payload, log: z.optional(z.never()) }),
  ),
  DebugEvent: z.object({ ...envelopeSchema.shape, log: z.literal("debug") }),
};

const schemas: Schemas = {
  ClientFrame: z.union(Object.values(commands)),
  ServerFrame: z.union(Object.values(serverFrames)),
  ...commands,
  ...named<z.ZodMiniType>(resultSchemas, "Result", (result) => z.clone(result)),
  ...serverFrames,
  ThreadView: threadViewSchema,
  RunView: runViewSchema,
  Message: messageSchema,
  Alternatives: alternativesSchema,
  Error: errorSchema,
};

/** Every named schema as JSON Schema, with references that start with `base`. */
export function definitions(base: string): Record<string, object> {
  const registry = z.registry<{ id: string }>();
  for (const [name, schema] of Object.entries(schemas)) registry.add(schema, { id: name });
  // As input, objects other than commands allow unknown fields, which later versions may add.
  const made = z.toJSONSchema(registry, { target: "draft-7", io: "input", uri: (name) => base + name });
  return Object.fromEntries(
    Object.keys(schemas).map((name) => {
      const { $schema, $id, ...definition } = made.schemas[name]!;
      return [name, definition];
    }),
  );
}
