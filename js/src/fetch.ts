/** The proxy's work inside the process, as a `fetch` for the SDKs. @module */

import { Books, NOT_SENT, type Sending } from "./books.js";
import { call, loadingAsNeeded } from "./core.js";
import { BudgetError, TokenizerError } from "./errors.js";
import { type Exchange, hasApiKey, isMetered, isSigned, refusal } from "./generated/wasm.js";
import { decoder, type Loose } from "./json.js";
import type { WatchOptions } from "./options.js";
import { urlOfPing } from "./watcher.js";

export interface FetchOptions extends WatchOptions {
  /** What sends the requests. By default the global `fetch`. */
  fetch?: typeof fetch;
}

export type WatchedFetch = typeof fetch & {
  /** Ends the pings for good. Requests still pass. */
  close(): void;
};

const LABEL_HEADER = "x-tokwise-label";
/** These describe the client's own body, which an edit replaces. */
const ABOUT_THE_BODY = ["content-length", "content-encoding", "content-md5", "content-digest", "digest"];
/** With one of these, a server would take a ping for a retry, and give the old answer. */
const ABOUT_ONE_ATTEMPT = ["idempotency-key", "x-idempotency-key", "x-client-request-id"];
/** After these, the provider has not seen the request. After any other failure it may bill it. */
const NOT_CONNECTED = ["ECONNREFUSED", "ENOTFOUND", "EAI_AGAIN", "ENETUNREACH", "UND_ERR_CONNECT_TIMEOUT"];
/** A timer stands still while a laptop sleeps, so the clock is read again at least this often, in milliseconds. */
const LONGEST_NAP = 5_000;
const PING_PATIENCE = 120_000;

/** Where a request goes. It holds the key, so it stays in memory, and only while pings may follow. */
interface Address {
  url: URL;
  headers: Headers;
  /** The caller's other options, such as a proxy's `dispatcher`. */
  init: RequestInit;
}

/**
 * A `fetch` that measures, prunes and prices each call of a model, as in `new Anthropic({ fetch: createFetch() })`.
 * Streams stay streams. It loads the vocabularies that it needs by itself.
 */
export function createFetch(options: FetchOptions = {}): WatchedFetch {
  const transport = new Transport(options);
  const watched: typeof fetch = (input, init) => transport.fetch(input, init);
  return Object.assign(watched, { close: () => transport.close() }) as WatchedFetch;
}

class Transport {
  readonly #options: FetchOptions;
  /** It is taken now, so that the result may replace the global one. */
  readonly #inner: typeof fetch;
  #books: Books | undefined;
  #timer: ReturnType<typeof setTimeout> | undefined;
  #isClosed = false;

  constructor(options: FetchOptions) {
    const inner = options.fetch ?? globalThis.fetch;
    this.#options = options;
    this.#inner = (input, init) => inner(input, init);
    try {
      // A wrong option should show here. Where the core is not loaded yet, it shows at the first request.
      this.#books = new Books(options);
    } catch (error) {
      if (!(error instanceof TokenizerError)) throw error;
    }
  }

  async fetch(input: string | URL | Request, init: RequestInit = {}): Promise<Response> {
    const request = input instanceof Request ? input : undefined;
    if ((init.method ?? request?.method)?.toUpperCase() !== "POST") return this.#inner(input, init);
    const books = await loadingAsNeeded(() => (this.#books ??= new Books(this.#options)));
    const url = new URL(request?.url ?? String(input), globalThis.location?.href);
    const headers = new Headers(init.headers ?? request?.headers);
    const envelope = books.envelope(url, describe(url, headers));
    try {
      if (!isMetered(url.pathname)) {
        books.use((meter) => meter.letPass(envelope, Date.now()));
        return await this.#inner(input, { ...init, headers });
      }
      const body = new Uint8Array(
        (await (init.body ? new Response(init.body) : request?.clone())?.arrayBuffer()) ?? [],
      );
      const address = { url, headers, init: { ...init, body: undefined, signal: undefined } };
      const attempt = async () => {
        init.signal?.throwIfAborted();
        const exchange = await loadingAsNeeded(() =>
          books.use((meter) => meter.prepare(body, envelope, address, Date.now())),
        );
        // A stream has been used up by now. Any other body goes on as it came, unless it was edited.
        const own = init.body instanceof ReadableStream ? body : init.body;
        return this.#send(
          books,
          exchange,
          request?.clone() ?? input,
          withEdits({ ...init, body: own }, headers, exchange),
        );
      };
      // A client cannot recover from the refusal of something that it did not send, so that gets a second try.
      const first = await attempt();
      if (!first.shouldBeSentAgain) return first.response;
      await first.response.body?.cancel();
      return (await attempt()).response;
    } catch (error) {
      if (!(error instanceof BudgetError)) throw error;
      const { body, ...head } = JSON.parse(call(() => refusal(url.pathname, error.message)));
      return new Response(body, head);
    }
  }

  async #send(
    books: Books,
    exchange: Exchange,
    target: string | URL | Request,
    init: RequestInit,
  ): Promise<{ response: Response; shouldBeSentAgain: boolean }> {
    const settle = (status: number) => {
      const { shouldBeSentAgain } = books.settle(exchange, status, Date.now());
      this.#schedulePings(books);
      return shouldBeSentAgain;
    };
    let response: Response;
    try {
      response = await this.#inner(target, init);
    } catch (error) {
      settle(NOT_CONNECTED.includes((error as Loose)?.cause?.code) ? NOT_SENT : 200);
      throw error;
    }
    if (!response.ok || !response.body) return { response, shouldBeSentAgain: settle(response.status) };
    const body = watch(response.body, exchange, () => settle(response.status));
    const relayed = Object.defineProperty(new Response(body, response), "url", { value: response.url });
    return { response: relayed, shouldBeSentAgain: false };
  }

  #schedulePings(books: Books): void {
    clearTimeout(this.#timer);
    const due = this.#isClosed ? undefined : books.meter.nextPingAt();
    if (due === undefined) return;
    const sendThoseDue = () => {
      for (const ping of books.use((meter) => meter.pings(Date.now()))) void this.#ping(books, ping);
      this.#schedulePings(books);
    };
    this.#timer = setTimeout(sendThoseDue, Math.min(due - Date.now(), LONGEST_NAP));
    // Pings keep no program alive.
    (this.#timer as Loose).unref?.();
  }

  async #ping(books: Books, ping: Exchange): Promise<void> {
    const address: Address = ping.address;
    const headers = new Headers(address.headers);
    for (const name of ABOUT_ONE_ATTEMPT) headers.delete(name);
    headers.set("accept", "application/json");
    const init = { ...address.init, method: "POST", signal: AbortSignal.timeout(PING_PATIENCE) };
    try {
      const { response } = await this.#send(books, ping, urlOfPing(address.url), withEdits(init, headers, ping));
      await response.arrayBuffer();
    } catch (error) {
      // Its message could hold the URL, and with it a key.
      books.warn(`a ping has failed: ${(error as Error)?.name}`);
    }
  }

  close(): void {
    this.#isClosed = true;
    clearTimeout(this.#timer);
    this.#books?.use((meter) => meter.finish(Date.now()));
  }
}

/** Reads what the headers say, and takes our own out of them. */
function describe(url: URL, headers: Headers): Sending {
  const header = (name: string) => headers.get(name) ?? "";
  const signature = header("authorization") + header("signature-input");
  const pairs = header(LABEL_HEADER).matchAll(/([^=,]+)=([^,]+)/g);
  const sending = {
    labels: Object.fromEntries(Array.from(pairs, (pair) => pair.slice(1).map((word) => word.trim()))),
    isSigned: isSigned(header("authorization"), header("signature-input"), url.search.slice(1)),
    hasApiKey: hasApiKey(url.href, header("authorization"), header("x-api-key"), header("anthropic-beta")),
  };
  // A signature that covers the label header would not survive its removal.
  if (!(sending.isSigned && signature.includes(LABEL_HEADER))) headers.delete(LABEL_HEADER);
  return sending;
}

function withEdits(init: RequestInit, ownHeaders: Headers, exchange: Exchange): RequestInit {
  const headers = new Headers(ownHeaders);
  const { body, beta } = exchange;
  if (beta && !headers.get("anthropic-beta")?.includes(beta)) headers.append("anthropic-beta", beta);
  if (!body) return { ...init, headers };
  for (const name of ABOUT_THE_BODY) headers.delete(name);
  return { ...init, headers, body: decoder.decode(body) };
}

/**
 * Passes an answer on as it comes, and reads its usage. It is read to its end even if nobody else reads it, since it is
 * billed all the same. `onEnd` is called once, before the reader learns of the end.
 */
function watch(source: ReadableStream<Uint8Array>, exchange: Exchange, onEnd: () => void): ReadableStream<Uint8Array> {
  const reader = source.getReader();
  let hasEnded = false;
  const end = (tellReader: () => void) => {
    if (hasEnded) return;
    hasEnded = true;
    onEnd();
    tellReader();
  };
  const pump = async (controller: ReadableStreamDefaultController<Uint8Array>) => {
    for (let next = await reader.read(); !next.done && !hasEnded; next = await reader.read()) {
      exchange.feed(next.value);
      controller.enqueue(next.value);
    }
  };
  return new ReadableStream({
    start(controller) {
      pump(controller).then(
        () => end(() => controller.close()),
        (error) => end(() => controller.error(error)),
      );
    },
    cancel(reason) {
      end(() => {});
      return reader.cancel(reason);
    },
  });
}
