import { ConflictError } from "./errors.js";
import { type AgentConfig, type AgentPatch, type NewTask, Operations, type PendingCall, type Task } from "./generated.js";
import { EventStream, TaskStream } from "./streams.js";

export { ConflictError, ForbiddenError, InvalidInputError, NotFoundError } from "./errors.js";
export { RateLimitError, RemitError, UnauthorizedError, UnavailableError } from "./errors.js";
export type * from "./generated.js";
export { EventStream, type StreamEvent, TaskStream } from "./streams.js";
export type { Content, Listing, Options, Page } from "./transport.js";
export { WebhookError, signWebhook, verifyWebhook } from "./webhooks.js";

/** The query that an operation takes as its argument at `At`. */
type Query<Name extends keyof Operations, At extends number> = Operations[Name] extends (...all: infer All) => unknown
  ? All[At]
  : never;

/** What it returns, or the message of what it throws, goes to the model. `call.tool_call_id` can key its effect. */
export type ToolFunction = (input: never, call: PendingCall & { metadata: Task["metadata"] }) => unknown;

export class Remit extends Operations {
  readonly agents = new Agents(this);

  /** A task's log, from past the position `after`. */
  watchTask(task: string, { after = 0 } = {}): TaskStream {
    return new TaskStream(this, task, after);
  }

  /** Answers a task's client calls from `tools` until it ends, and returns it. */
  async serveTools(task: string, tools: Record<string, ToolFunction>): Promise<Task> {
    const stream = this.watchTask(task);
    for await (const { kind, data } of stream) {
      if (kind !== "status_changed" || data.status !== "waiting") continue;
      const { pending_tool_calls, metadata } = await this.getTask(task);
      for (const call of pending_tool_calls) {
        const results = [{ tool_call_id: call.tool_call_id, ...(await run(tools, { ...call, metadata })) }];
        // The task may have been cancelled meanwhile.
        await this.postToolResults(task, { results }).catch((error) => error instanceof ConflictError || Promise.reject(error));
      }
    }
    return stream.done();
  }
}

async function run(tools: Record<string, ToolFunction>, call: Parameters<ToolFunction>[1]) {
  try {
    if (!Object.hasOwn(tools, call.tool)) throw new Error(`the application has no function ${call.tool}`);
    return { output: (await tools[call.tool](call.input as never, call)) ?? null };
  } catch (error) {
    return { output: error instanceof Error ? error.message : String(error), is_error: true };
  }
}

/** Everything about one agent, which is named by its id or its name. A task's id is unique, whatever its agent. */
export class Agents {
  constructor(private readonly client: Remit) {}

  create(config: AgentConfig) {
    return this.client.createAgent(config);
  }

  get(agent: string) {
    return this.client.getAgent(agent);
  }

  list(query?: Query<"listAgents", 0>) {
    return this.client.listAgents(query);
  }

  update(agent: string, patch: AgentPatch) {
    return this.client.updateAgent(agent, patch);
  }

  delete(agent: string) {
    return this.client.deleteAgent(agent);
  }

  tasks(agent: string, query?: Query<"listAgentTasks", 1>) {
    return this.client.listAgentTasks(agent, query);
  }

  task(_agent: string, task: string) {
    return this.client.getTask(task);
  }

  /** Resolves once the task is durably queued. */
  sendJob(agent: string, task: NewTask) {
    return this.client.sendTask(agent, task);
  }

  /** The same, with the task's stream. */
  async sendMessage(agent: string, task: NewTask): Promise<TaskStream> {
    return this.client.watchTask((await this.sendJob(agent, task)).id);
  }

  replyTask(_agent: string, task: string, text: string) {
    return this.client.replyTask(task, { text });
  }

  cancelTask(_agent: string, task: string, { force = false } = {}) {
    return this.client.cancelTask(task, { force });
  }

  events(agent: string, query?: Query<"listAgentEvents", 1>) {
    return this.client.listAgentEvents(agent, query);
  }

  watch(agent: string, { after = 0 } = {}): EventStream {
    return new EventStream(this.client, `/v1/agents/${encodeURIComponent(agent)}/events`, "seq", after);
  }

  spend(agent: string, query?: Query<"getAgentSpend", 1>) {
    return this.client.getAgentSpend(agent, query);
  }

  deliverables(agent: string, query?: Query<"listDeliverables", 1>) {
    return this.client.listDeliverables(agent, query);
  }

  deliverable(_agent: string, deliverable: string) {
    return this.client.getDeliverable(deliverable);
  }
}
