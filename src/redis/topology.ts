import { Command, type Redis } from "ioredis";
import { cannotUse } from "./faults.ts";
import { ServerLink, type RedisLog } from "./server-link.ts";
import { refuseOtherMode } from "./requirements.ts";
import { splitAddress, type Deployment } from "./url.ts";

const SLOTS = 16_384;
const SURVEY_MS = 1000;
const DOUBT_MS = 250;
/** A sentinel or node often dies with the master, and waiting out its silence would delay the news of a failover. */
const ANSWER_MS = 1000;

interface Layout {
  masters: string[];
  /** In a cluster, the master of each slot. */
  owners?: string[];
  /** Other sentinels or cluster nodes that can be asked for the topology. */
  peers: string[];
}

/** Which master holds which key. One sentinel or cluster node is asked each second, and the next one on any trouble. */
export class Topology {
  readonly #deployment: Deployment;
  readonly #log: RedisLog;
  readonly #listeners: (() => void)[] = [];
  #layout: Layout;
  #informant: ServerLink | undefined;
  #turn = 0;
  #timer: NodeJS.Timeout | undefined;
  #state: "starting" | "idle" | "surveying" | "closed" = "starting";
  #doubtedAt = 0;
  /** Nobody answered the last survey. */
  #blind = false;

  static async discover(deployment: Deployment, log: RedisLog): Promise<Topology> {
    const topology = new Topology(deployment, log);
    if (deployment.mode === "standalone") return topology;
    await topology.#survey();
    topology.#state = "idle";
    topology.#timer = setInterval(() => topology.#refresh(), SURVEY_MS);
    return topology;
  }

  private constructor(deployment: Deployment, log: RedisLog) {
    this.#log = log;
    this.#deployment = deployment;
    this.#layout = { masters: deployment.addresses, peers: [] };
  }

  get masters(): readonly string[] {
    return this.#layout.masters;
  }

  locate(key: string): string {
    const { owners, masters } = this.#layout;
    return owners?.[new Command("get", [key]).getSlot()!] ?? masters[0]!;
  }

  /** A cluster node has named the slot's new master. */
  moved(slot: number, address: string): void {
    if (this.#layout.owners) this.#layout.owners[slot] = address;
  }

  /** Called when a master fails. The node that named it may be cut off from the rest, so the next node is asked. */
  doubt(): void {
    if (this.#state !== "idle" || performance.now() - this.#doubtedAt < DOUBT_MS) return;
    this.#doubtedAt = performance.now();
    this.#dismiss();
    this.#refresh();
  }

  onSurvey(listener: () => void): void {
    this.#listeners.push(listener);
  }

  close(): void {
    clearInterval(this.#timer);
    this.#state = "closed";
    this.#dismiss();
  }

  #refresh(): void {
    if (this.#state !== "idle") return;
    this.#state = "surveying";
    void this.#survey()
      .catch(({ message: cause }: Error) => {
        // The known masters may still work, so without this warning nothing would show that a failover would go unseen.
        if (!this.#blind && this.#state !== "closed")
          this.#log.warn({ cause }, "cannot ask who the Redis masters are; a failover would be missed");
        this.#blind = true;
      })
      .finally(() => {
        if (this.#state === "surveying") this.#state = "idle";
      });
  }

  async #survey(): Promise<void> {
    const { mode, addresses, login, sentinel } = this.#deployment;
    const candidates = [...new Set([...addresses, ...this.#layout.peers])];
    let first: Error | undefined;
    for (let left = candidates.length; left > 0 && this.#state !== "closed"; left--) {
      const link = (this.#informant ??= new ServerLink(
        candidates[this.#turn % candidates.length]!,
        sentinel?.login ?? login,
      ));
      // When nobody was quick enough, slow answers are better than none.
      const hurried = this.#state === "surveying" && !this.#blind && candidates.length > 1;
      let late: Error | undefined;
      const giveUp = () => {
        late = new Error(`it took over ${ANSWER_MS} ms to answer`);
        link.close();
      };
      const timer = hurried ? setTimeout(giveUp, ANSWER_MS) : undefined;
      try {
        await link.opened;
        if (this.#state === "starting") await refuseOtherMode(link.client, mode);
        return this.#adopt(await (sentinel ? askSentinel(link.client, sentinel.master) : askCluster(link)));
      } catch (error) {
        const locked = sentinel && (error as Error).message.startsWith("NOAUTH");
        const cause = locked ? new Error("it needs a password; add sentinel_password=<password> to the URL") : error;
        first ??= cannotUse(`${sentinel ? "Sentinel" : "Redis"} at ${link.address}`, late ?? cause);
        this.#dismiss();
      } finally {
        clearTimeout(timer);
      }
    }
    if (first) throw first;
  }

  #adopt(layout: Layout): void {
    const { masters } = layout;
    if (this.#state === "surveying" && masters.some((master) => !this.masters.includes(master)))
      this.#log.info({ masters }, "Redis has a new master");
    if (this.#blind) this.#log.info({ masters }, "can ask who the Redis masters are again");
    this.#blind = false;
    this.#layout = layout;
    for (const listener of this.#listeners) listener();
  }

  #dismiss(): void {
    this.#informant?.close();
    this.#informant = undefined;
    this.#turn++;
  }
}

async function askSentinel(client: Redis, master: string): Promise<Layout> {
  const found = (await client.call("sentinel", "get-master-addr-by-name", master)) as [string, string] | null;
  if (!found) throw new Error(`it watches no master named "${master}"`);
  return { masters: [found.join(":")], peers: [] };
}

async function askCluster({ client, address }: ServerLink): Promise<Layout> {
  const ranges = await client.cluster("SLOTS");
  if (ranges.length === 0) throw new Error("its cluster has no slots assigned");
  const owners = Array.from<string>({ length: SLOTS });
  const masters = new Set<string>();
  const peers = new Set<string>();
  for (const [from, to, ...nodes] of ranges) {
    const shard = nodes.map(([host, port]) => announced(`${host ?? ""}:${port}`, address));
    owners.fill(shard[0]!, from, to + 1);
    masters.add(shard[0]!);
    for (const node of shard) peers.add(node);
  }
  return { masters: [...masters], owners, peers: [...peers] };
}

/** A node's address. If the node announces no host, it means the host through which it was reached. */
export function announced(address: string, by: string): string {
  return splitAddress(address).host === "" ? splitAddress(by).host + address : address;
}
