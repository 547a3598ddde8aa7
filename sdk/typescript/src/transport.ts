import { RateLimitError, type RemitError, UnavailableError, errorOf, unanswered } from "./errors.js";

export interface Options {
  /** By default `REMIT_URL`, or else a server on this machine. */
  url?: string;
  /** By default `REMIT_TOKEN`. Health, download links and signed events need none. */
  token?: string;
  /** Further tries of a request that may pass. 5 by default. */
  retries?: number;
  /** For one try of a request. 120 s by default. */
  timeoutMs?: number;
}

/** A body that is sent as it is. */
export type Content = Uint8Array | ArrayBuffer | Blob | string;

export interface Call {
  method: string;
  path: string;
  query?: Record<string, unknown>;
  body?: unknown;
  content?: Content;
  media?: string;
  headers?: Record<string, string>;
  idempotencyKey?: string;
  /** The route takes no token. */
  anonymous?: boolean;
}

export interface Page<T> {
  items: T[];
  next_cursor?: string | null;
}

/** Await it for one page, or iterate it with `for await` for the items of every page. */
export type Listing<T, P = Page<T>> = PromiseLike<P> & AsyncIterable<T>;

export function pause(attempt: number): Promise<void> {
  const millis = Math.min(250 * 2 ** attempt, 8000) * (0.75 + Math.random() / 4);
  return new Promise((resolve) => setTimeout(resolve, millis));
}

export function mayPass(error: unknown): boolean {
  const stillRunning = (error as RemitError).details?.retry === true;
  return error instanceof UnavailableError || error instanceof RateLimitError || stillRunning;
}

export class Transport {
  readonly url: string;
  readonly retries: number;
  readonly #token?: string;
  readonly #timeoutMs: number;

  constructor(options: Options = {}) {
    const env = (globalThis as { process?: { env: Record<string, string | undefined> } }).process?.env ?? {};
    this.url = (options.url ?? env.REMIT_URL ?? "http://127.0.0.1:7878").replace(/\/+$/, "");
    this.retries = options.retries ?? 5;
    this.#token = (options.token ?? env.REMIT_TOKEN)?.trim();
    this.#timeoutMs = options.timeoutMs ?? 120_000;
  }

  /** One try of a request, whose body is still to be read. */
  async open(call: Call, headers: Record<string, string>, signal: AbortSignal): Promise<Response> {
    const query = new URLSearchParams();
    for (const [key, value] of Object.entries(call.query ?? {})) {
      if (value === undefined || value === null) continue;
      if (typeof value !== "object") query.set(key, String(value));
      else for (const [name, inner] of Object.entries(value)) query.set(`${key}.${name}`, String(inner));
    }
    const body = (call.content as BodyInit | undefined) ?? JSON.stringify(call.body);
    const all = new Headers({ ...call.headers, ...headers });
    all.set("content-type", call.media ?? "application/json");
    if (!call.anonymous) {
      if (!this.#token) throw new TypeError("Remit needs a token: pass { token }, or set REMIT_TOKEN");
      all.set("authorization", `Bearer ${this.#token}`);
    }
    const sent = fetch(`${this.url}${call.path}?${query}`, { method: call.method, headers: all, body, signal });
    const response = await this.#answered(sent);
    if (!response.ok) throw errorOf(response.status, await this.#answered(response.text()));
    return response;
  }

  protected async bytes(call: Call): Promise<Uint8Array> {
    // Every try has the same key, so the server acts once. Most of the admin plane takes no keys, so it gets one try.
    const reads = call.method === "GET";
    const headers: Record<string, string> = reads ? {} : { "idempotency-key": call.idempotencyKey ?? crypto.randomUUID() };
    const retries = reads || !call.path.startsWith("/v1/admin/") ? this.retries : 0;
    for (let attempt = 0; ; attempt++) {
      try {
        const response = await this.open(call, headers, AbortSignal.timeout(this.#timeoutMs));
        return new Uint8Array(await this.#answered(response.arrayBuffer()));
      } catch (error) {
        if (attempt >= retries || !mayPass(error)) throw error;
        await pause(attempt);
      }
    }
  }

  protected async json<T>(call: Call): Promise<T> {
    return JSON.parse(new TextDecoder().decode(await this.bytes(call)));
  }

  protected async none(call: Call): Promise<void> {
    await this.bytes(call);
  }

  protected list<T, P extends Page<T>>(call: Call): Listing<T, P> {
    const page = (after: unknown) => this.json<P>({ ...call, query: { ...call.query, after } });
    return {
      then: (resolve, reject) => page(call.query?.after).then(resolve, reject),
      async *[Symbol.asyncIterator]() {
        let after = call.query?.after;
        do {
          const { items, next_cursor } = await page(after);
          yield* items;
          after = next_cursor;
        } while (after);
      },
    };
  }

  #answered<T>(promise: Promise<T>): Promise<T> {
    return promise.catch((cause) => Promise.reject(unanswered(this.url, cause)));
  }
}
