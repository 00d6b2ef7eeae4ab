import type { IncomingMessage } from "node:http";
import type { Command } from "../../protocol/commands.ts";
import { closeCodes } from "../../protocol/errors.ts";
import type { Reply } from "../../protocol/frames.ts";
import { parseCommand } from "../../protocol/parse.ts";
import type { Principal } from "../../sessions/access/access.ts";
import { KeyedMutex } from "../../async/mutex.ts";
import type { ClientFrame } from "../limits/frames.ts";
import type { Socket, Speaker } from "./socket.ts";
import { applicationRefusal, failure, refusalFor, success } from "../replies.ts";
import type { Services } from "../services.ts";

/** The gateway's own protocol on one socket: a reply for each command, in order for each thread. */
export class NativeSpeaker implements Speaker {
  readonly #services: Services;
  readonly #socket: Socket;
  /** Kept only where the application's own code reads it at `hello`. */
  readonly #request: IncomingMessage | undefined;
  #mutex: KeyedMutex | undefined;
  /** The last `hello`, while it is being checked. */
  #greeting: Promise<void> | undefined;
  #helloTimer: NodeJS.Timeout | undefined;

  constructor(services: Services, socket: Socket, request: IncomingMessage) {
    this.#services = services;
    this.#socket = socket;
    this.#request = services.identity.readsRequest || services.app ? request : undefined;
    if (!socket.channel.authenticated) this.#expectHello();
  }

  receive(frame: ClientFrame): boolean {
    try {
      if ("refusal" in frame) throw frame.refusal;
      const { id: _, ...fields } = frame.fields;
      this.#schedule(frame.id, parseCommand(fields));
      return true;
    } catch (error) {
      this.#refuse(frame.id, error);
      return false;
    }
  }

  closed(): void {
    clearTimeout(this.#helloTimer);
  }

  #expectHello(): void {
    const { hello_ms } = this.#services.options.limits;
    this.#helloTimer = setTimeout(
      () => this.#socket.close(closeCodes.noHello, `No hello in time: hello_ms is ${hello_ms}.`),
      hello_ms,
    );
  }

  #schedule(id: Reply["id"], command: Command): void {
    const greeting = this.#greeting;
    const { channel, outlet } = this.#socket;
    const anonymous = !channel.authenticated;
    const work = async () => {
      if (greeting) await greeting;
      if (outlet.full) await outlet.drained();
      // A closing socket could not carry the reply, so the command is not run.
      if (this.#socket.closing) return;
      try {
        // The command arrived before `hello` had named the principal, so it is charged to their allowance now.
        if (anonymous && channel.authenticated) channel.allowance.spendCommand();
        await this.#execute(id, command);
      } catch (error) {
        this.#refuse(id, error);
      }
    };
    // Subscribing to the list and leaving it keep their order too, under a name that no thread has.
    const thread = "thread_id" in command ? command.thread_id : command.type.endsWith("_list") ? "" : undefined;
    const done = thread === undefined ? work() : (this.#mutex ??= new KeyedMutex()).take(thread, work);
    if (command.type !== "hello") return;
    const checked = done.finally(() => {
      if (this.#greeting === checked) this.#greeting = undefined;
    });
    this.#greeting = checked;
    this.#socket.holdUntil(checked);
  }

  async #execute(id: Reply["id"], command: Command): Promise<void> {
    const { channel, outlet } = this.#socket;
    switch (command.type) {
      case "hello":
        return this.#hello(id, command.token);
      case "ping":
        return this.#reply(success(id, {}));
      case "subscribe": {
        const subscription = await channel.subscribe(command, outlet);
        this.#reply(success(id, { seq: subscription.head }));
        return subscription.start();
      }
      case "unsubscribe":
        channel.unsubscribe(command);
        return this.#reply(success(id, {}));
      case "subscribe_list": {
        const subscription = await channel.subscribeList(command, outlet);
        this.#reply(success(id, {}));
        return subscription.start();
      }
      case "unsubscribe_list":
        channel.unsubscribeList(command);
        return this.#reply(success(id, {}));
      case "history":
      case "list":
      case "usage":
        this.#reply(success(id, await channel.execute(command)));
        return void outlet.drained().then(() => channel.answer.release());
      default:
        return this.#reply(success(id, await channel.execute(command)));
    }
  }

  async #hello(id: Reply["id"], token: string | undefined): Promise<void> {
    const { channel } = this.#socket;
    let caller: Principal | undefined;
    try {
      if (this.#services.options.secured && (token !== undefined || !channel.authenticated))
        channel.signIn((caller = await this.#admit(token)));
      clearTimeout(this.#helloTimer);
      this.#helloTimer = undefined;
      this.#reply(success(id, channel.describe()));
    } catch (error) {
      const { code, message } = this.#refuse(id, error);
      // A good token of another principal is refused too, but leaves the socket signed in as it was.
      const denied = code === "unauthenticated" || (code === "forbidden" && !caller);
      if (denied) this.#socket.close(closeCodes.unauthenticated, message);
      if (code === "limit" || code === "rate_limited") this.#socket.close(closeCodes.flooding, message);
    }
  }

  /** Tells who is calling, and lets the project's middleware decide on them. */
  async #admit(token: string | undefined): Promise<Principal> {
    const { identity, app } = this.#services;
    const principal = await identity.identify(this.#request, token);
    const refusal = await app?.refusalOf(this.#request!, principal, token);
    if (refusal) throw applicationRefusal(refusal.status, (await refusal.text()) || "The application refused.");
    return principal;
  }

  #refuse(id: Reply["id"], error: unknown): { code: string; message: string } {
    const refusal = refusalFor(error, this.#services, { connection_id: this.#socket.channel.id });
    this.#reply(failure(id, refusal));
    return refusal;
  }

  #reply(reply: Reply): void {
    this.#socket.send(JSON.stringify(reply));
  }
}
