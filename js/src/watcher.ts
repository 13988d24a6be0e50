/** The proxy's work, for a caller who sends the requests and keeps the time. @module */

import { moment, optional, string, wholeNumber } from "./arguments.js";
import { Books, NOT_SENT } from "./books.js";
import { InputError } from "./errors.js";
import { type Exchange, withoutStream } from "./generated/wasm.js";
import { decoder, toJsonBytes } from "./json.js";
import type { AnyRequest, WatchOptions } from "./options.js";
import type { Outcome } from "./results.js";

/** A request or a ping. Post `body`, with the values of `betas` added to `anthropic-beta`, and then settle it. */
export class Sent {
  readonly body: string;
  readonly betas: string[];
  /** The one that was given with the request, or with the one that a ping repeats, but for no stream. */
  readonly url: string | undefined;
  /** It was refused, perhaps for something that tokwise added. `Watcher.send` then gives it without that. */
  shouldBeSentAgain = false;
  readonly #books: Books;
  readonly #at: number;
  #exchange: Exchange | undefined;

  /** @internal */
  constructor(books: Books, exchange: Exchange, original: Uint8Array | undefined, url: URL | undefined, at: number) {
    this.body = decoder.decode(exchange.body ?? original);
    this.betas = exchange.beta ? [exchange.beta] : [];
    this.url = url?.href;
    this.#books = books;
    this.#at = at;
    this.#exchange = exchange;
  }

  /** Books the response, which may be an event stream. `null` where the request was refused, or is settled already. */
  settle(response: object | string, status = 200): Outcome | null {
    wholeNumber("status", status, 100);
    this.#exchange?.feed(toJsonBytes("response", response));
    return this.#end(status);
  }

  /** For one that never reached the provider. */
  abandon(): void {
    this.#end(NOT_SENT);
  }

  #end(status: number): Outcome | null {
    const exchange = this.#exchange;
    if (!exchange) return null;
    this.#exchange = undefined;
    const { outcome, shouldBeSentAgain } = this.#books.settle(exchange, status, this.#at);
    this.shouldBeSentAgain = shouldBeSentAgain;
    return outcome;
  }
}

/** Measures and prunes requests, keeps their cache warm, and prices them. It has no timer and no socket. */
export class Watcher {
  readonly #books: Books;

  constructor(options: WatchOptions = {}) {
    this.#books = new Books(options);
  }

  /**
   * The request to send at this time, by default now. One that cannot be read is given back as it is, with a warning.
   * `model` is for an API that names it in the URL. Pass `hasApiKey: false` for a subscription's login.
   *
   * @throws BudgetError where a budget is spent.
   */
  send(
    body: AnyRequest,
    options: {
      at?: Date;
      url?: string | URL;
      model?: string;
      hasApiKey?: boolean;
      labels?: Record<string, string>;
    } = {},
  ): Sent {
    const json = toJsonBytes("body", body);
    const at = moment(options.at);
    if (options.url && !URL.canParse(options.url)) throw new InputError("url: expected an absolute URL");
    const url = options.url ? new URL(options.url) : undefined;
    const model = optional("model", options.model, string);
    const envelope = this.#books.envelope(url, {
      model,
      labels: options.labels,
      hasApiKey: options.hasApiKey !== false,
    });
    return new Sent(
      this.#books,
      this.#books.use((meter) => meter.prepare(json, envelope, url, at)),
      json,
      url,
      at,
    );
  }

  /** When to call `pings`. It changes whenever a request or a ping is sent or settled. */
  get nextPingAt(): Date | null {
    const at = this.#books.meter.nextPingAt();
    return at === undefined ? null : new Date(at);
  }

  /** The pings to send at once, each with the headers of its conversation's last request. There may be none. */
  pings(options: { at?: Date } = {}): Sent[] {
    const at = moment(options.at);
    const pings = this.#books.use((meter) => meter.pings(at));
    return pings.map((ping) => new Sent(this.#books, ping, undefined, ping.address && urlOfPing(ping.address), at));
  }
}

/** A ping's answer is never streamed, which some hosts tell by the path. */
export function urlOfPing(ofTheRequest: URL): URL {
  const url = new URL(ofTheRequest);
  url.pathname = withoutStream(url.pathname);
  return url;
}
