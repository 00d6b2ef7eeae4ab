import { createClient, type Client } from "../../client/index.ts";

export interface ClientFlags {
  url: string;
  token?: string;
}

/** Does the work with a connected client. It rejects if the first connection fails; later ones are retried. */
export async function withClient({ url, token }: ClientFlags, work: (client: Client) => Promise<void>): Promise<void> {
  const client = createClient({ url, token });
  // A reader such as `head` may leave first.
  process.stdout.on("error", (error: NodeJS.ErrnoException) => process.exit(error.code === "EPIPE" ? 0 : 1));
  try {
    await new Promise<void>((resolve, reject) => {
      client.connection.subscribe(({ status, error }) => {
        if (status === "open") resolve();
        if (status === "reconnecting") reject(new Error(`No gateway answers at ${url}: ${error!.message}`));
        if (status === "unauthorized")
          reject(new Error(`${error!.message} Give a token with --token or THREADWIRE_TOKEN.`));
      });
    });
    await work(client);
  } finally {
    client.close();
  }
}
