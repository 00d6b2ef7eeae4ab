import { format, resolveConfig } from "prettier";
import { commands, definitions, serverFrames } from "./definitions.ts";

const TITLE = "Threadwire protocol";
const DESCRIPTION =
  "Every frame is one JSON object. Each command gets one Reply with the same id, whose result is that command's Result, " +
  "such as EnqueueResult. Clients must ignore fields and events that they do not know.";

function jsonSchema(): object {
  return {
    $schema: "http://json-schema.org/draft-07/schema#",
    title: TITLE,
    description: DESCRIPTION,
    anyOf: [{ $ref: "#/definitions/ClientFrame" }, { $ref: "#/definitions/ServerFrame" }],
    definitions: definitions("#/definitions/"),
  };
}

function asyncApi(): object {
  const channel = { $ref: "#/channels/socket" };
  const refer = (names: string[]) => names.map((name) => ({ $ref: `#/channels/socket/messages/${name}` }));
  const messages = Object.keys({ ...commands, ...serverFrames }).map((name) => {
    const paired = (name in commands || name === "Reply") && { correlationId: { location: "$message.payload#/id" } };
    return [name, { name, payload: { $ref: `#/components/schemas/${name}` }, ...paired }];
  });
  return {
    asyncapi: "3.0.0",
    info: { title: TITLE, version: "1", description: `${DESCRIPTION} Operations are named from the client's side.` },
    defaultContentType: "application/json",
    servers: {
      gateway: {
        host: "{host}",
        protocol: "ws",
        variables: { host: { default: "127.0.0.1:8787" } },
        description: "With auth on, send a bearer token with the upgrade request or in the hello command.",
      },
    },
    channels: { socket: { address: "/v1/socket", messages: Object.fromEntries(messages) as object } },
    operations: {
      sendCommand: {
        action: "send",
        channel,
        messages: refer(Object.keys(commands)),
        reply: { channel, messages: refer(["Reply"]) },
      },
      followThread: {
        action: "receive",
        channel,
        messages: refer(Object.keys(serverFrames).filter((name) => name !== "Reply")),
      },
    },
    components: { schemas: definitions("#/components/schemas/") },
  };
}

/** The text of each file in docs/schema. */
export async function documents(): Promise<Record<string, string>> {
  const style = await resolveConfig(import.meta.filename);
  const print = (document: object) => format(JSON.stringify(document), { ...style, parser: "json" });
  return { "protocol.schema.json": await print(jsonSchema()), "asyncapi.json": await print(asyncApi()) };
}
