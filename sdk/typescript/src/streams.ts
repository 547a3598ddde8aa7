import { unanswered } from "./errors.js";
import type { AgentEvent, Operations, Task } from "./generated.js";
import { mayPass, pause } from "./transport.js";

/** The server writes something at least every 15 s, so a longer silence is a dead connection. */
const SILENCE_MS = 45_000;

/** An event as the log has it. For `text_delta`, `delta` is the part of its text that has not been seen yet. */
export type StreamEvent = AgentEvent & { delta?: string };

/** A log, live. It reconnects by itself and gives each stored event exactly once. */
export class EventStream implements AsyncIterable<StreamEvent> {
  /** Whether retention had removed events that were asked for, at the start or since. */
  truncated = false;
  earliest_seq = 1;
  readonly #closed = new AbortController();
  /** For each task, the characters of its current reply that have been given. */
  readonly #given = new Map<string, number>();

  constructor(
    protected readonly client: Operations,
    private readonly path: string,
    private readonly position: "seq" | "task_seq",
    /** The position of the last event given. */
    public after: number,
  ) {}

  /** Ends any iteration. The task is not affected. */
  close(): void {
    this.#closed.abort();
  }

  /** Whether the log has nothing more to come. */
  protected async hasEnded(): Promise<boolean> {
    return false;
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<StreamEvent> {
    for (let failures = 0; !this.#closed.signal.aborted; ) {
      try {
        for await (const event of this.#connection(() => (failures = 0))) {
          this.after = event[this.position] ?? this.after;
          if (event.kind === "truncated") [this.truncated, this.earliest_seq] = [true, Number(event.data.earliest_seq)];
          yield this.#withDelta(event);
        }
        if (await this.hasEnded()) return;
      } catch (error) {
        if (this.#closed.signal.aborted) return;
        // A restart takes longer than a request may wait, so a stream is more patient.
        if (!mayPass(error) || failures >= 4 * this.client.retries) throw error;
      }
      await pause(failures++);
    }
  }

  async *#connection(connected: () => void): AsyncGenerator<AgentEvent> {
    const done = new AbortController();
    const signal = AbortSignal.any([done.signal, this.#closed.signal]);
    const inTime = <T>(promise: Promise<T>) => {
      const timer = setTimeout(() => done.abort(), SILENCE_MS);
      return promise.finally(() => clearTimeout(timer));
    };
    try {
      const call = { method: "GET", path: this.path, query: { after: this.after } };
      const response = await inTime(this.client.open(call, { accept: "text/event-stream" }, signal));
      connected();
      this.truncated ||= response.headers.get("remit-truncated") === "true";
      this.earliest_seq = Number(response.headers.get("remit-earliest-seq") ?? 1);
      const reader = response.body!.pipeThrough(new TextDecoderStream()).getReader();
      for (let unread = ""; ; ) {
        const chunk = await inTime(reader.read()).catch((cause) => Promise.reject(unanswered(this.client.url, cause)));
        if (chunk.done) return;
        const lines = chunk.value.split("\n");
        lines[0] = unread + lines[0];
        unread = lines.pop()!;
        for (const line of lines) if (line.startsWith("data:")) yield JSON.parse(line.slice(5));
      }
    } finally {
      done.abort();
    }
  }

  #withDelta(event: AgentEvent): StreamEvent {
    if (event.kind === "turn_started" || event.kind === "task_finished") this.#given.delete(event.task_id);
    if (event.kind !== "text_delta") return event;
    const given = this.#given.get(event.task_id) ?? 0;
    const seen = given - Number(event.data.offset);
    // A live piece from past a gap is left for the stored text to bring.
    const fresh = seen < 0 ? [] : [...String(event.data.text ?? "")].slice(seen);
    this.#given.set(event.task_id, given + fresh.length);
    return { ...event, delta: fresh.join("") };
  }
}

/** One task's log, which ends when the task does. */
export class TaskStream extends EventStream {
  #text = "";
  #ended?: Task;

  constructor(
    client: Operations,
    readonly task_id: string,
    after = 0,
  ) {
    super(client, `/v1/tasks/${encodeURIComponent(task_id)}/events`, "task_seq", after);
  }

  protected override async hasEnded(): Promise<boolean> {
    const task = await this.client.getTask(this.task_id);
    // A server that is shutting down closes a stream early.
    const more = await this.client.listTaskEvents(this.task_id, { after: this.after, limit: 1 });
    if (task.finished_at && more.items.length === 0) this.#ended = task;
    return this.#ended !== undefined;
  }

  override async *[Symbol.asyncIterator](): AsyncGenerator<StreamEvent> {
    if (this.#ended) return;
    for await (const event of super[Symbol.asyncIterator]()) {
      if (event.kind === "text_delta" && event.task_seq) this.#text += event.data.text ?? "";
      yield event;
    }
  }

  /** Everything that the model wrote, once the task has ended. */
  async text(): Promise<string> {
    await this.done();
    return this.#text;
  }

  /** The task, once it has ended. A parked task has not. */
  async done(): Promise<Task> {
    for await (const event of this) void event;
    if (!this.#ended) throw new Error("the stream was closed before the task ended");
    return this.#ended;
  }
}
