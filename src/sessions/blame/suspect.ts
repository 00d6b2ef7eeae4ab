import type { RunPort } from "../../graphs/port.ts";
import { documentNames, type Active } from "../state/record.ts";

const MAX_CRASHES = 3;
/**
 * Settling runs the graph's reducers, so it too may be what kills pods, and gets tries of its own. A run that has not
 * been found guilty gets more, as its pods more likely died of something else.
 */
const MAX_SETTLES = { guilty: 3, otherwise: 6 };
const FIRST_MARK_MS = 100;

/** What the run's last attempt stored before its pod died. Format 1 has none of it. */
interface Evidence {
  /** No other suspect was being watched on the pod. */
  alone?: boolean;
  /** The longest that a retry is known to have run. */
  livedMs?: number;
  guilty?: boolean;
  settles?: number;
  /** The checkpoint that settling made. */
  settledAt?: string | undefined;
}

/** What is held against a run that has lost pods. It is kept in the document `crashes:<run>`, under the run's lease. */
export class Suspect {
  /** How many pods died or stalled under the run since it was last cleared. */
  crashes = 0;
  readonly #port: RunPort;
  readonly #name: string;
  readonly #lapses: number;
  #evidence: Evidence = {};
  #marking: NodeJS.Timeout | undefined;

  /**
   * Counts the crash that has just happened, if one has. The count is only stored when the run begins again, so a pod
   * that dies while the run waits for its turn adds nothing.
   */
  static async load(port: RunPort, active: Active): Promise<Suspect> {
    const suspect = new Suspect(port, active);
    if (active.crashes === 0) return suspect;
    const [stored] = await port.documents([suspect.#name]);
    const [lapses, counted, evidence = {}] = JSON.parse(stored ?? "[0,0]") as [number, number, Evidence?];
    const crashed = lapses !== active.crashes;
    suspect.crashes = counted + Number(crashed);
    const guilty = evidence.guilty || (crashed && evidence.alone && suspect.crashes >= MAX_CRASHES);
    suspect.#evidence = { ...evidence, alone: false, guilty };
    return suspect;
  }

  private constructor(port: RunPort, { id, crashes }: Active) {
    this.#port = port;
    this.#name = documentNames.crashes(id);
    this.#lapses = crashes;
  }

  get guilty(): boolean {
    return this.#evidence.guilty === true;
  }

  get settledAt(): string | undefined {
    return this.#evidence.settledAt;
  }

  get alone(): boolean {
    return this.#evidence.alone === true;
  }

  get livedMs(): number {
    return this.#evidence.livedMs ?? 0;
  }

  /** Resolves once the attempt is on record. From then on it notes, at growing intervals, how long its pod has lived. */
  begin(alone: boolean): Promise<void> {
    const began = performance.now();
    const markAt = (ms: number) => {
      this.#marking = setTimeout(mark, began + ms - performance.now());
    };
    const mark = () => {
      const livedMs = Math.round(performance.now() - began);
      this.#store({ livedMs });
      markAt(livedMs * 1.25);
    };
    markAt(Math.max(FIRST_MARK_MS, this.livedMs * 1.25));
    this.#store({ alone });
    return this.#port.stored();
  }

  /** Another suspect is about to run on the pod, so a crash would prove nothing. */
  share(): Promise<void> {
    this.#store({ alone: false });
    return this.#port.stored();
  }

  /** The run has gone on for much longer than its pod lived before, so it was not the cause. */
  clear(): Promise<void> {
    clearTimeout(this.#marking);
    this.crashes = 0;
    this.#store({ alone: false, livedMs: 0 });
    return this.#port.stored();
  }

  /** The graph has stopped running on this pod. */
  end(): Promise<void> | undefined {
    clearTimeout(this.#marking);
    return this.alone ? this.share() : undefined;
  }

  /** Counts a try at settling the run. Resolves with false once too many have ended in a crash. */
  async maySettle(): Promise<boolean> {
    if (this.#lapses === 0) return true;
    const { settles = 0 } = this.#evidence;
    this.#store({ settles: settles + 1 });
    await this.#port.stored();
    return settles < MAX_SETTLES[this.guilty ? "guilty" : "otherwise"];
  }

  /** Keeps the result, so that a pod which dies before it has ended the run costs no further try. */
  settled(settledAt: string | undefined): void {
    if (this.#lapses > 0) this.#store({ settledAt });
  }

  #store(news: Evidence): void {
    Object.assign(this.#evidence, news);
    this.#port.put(this.#name, JSON.stringify([this.#lapses, this.crashes, this.#evidence]));
  }
}
