// Generated from the OpenAPI document by scripts/generate_sdks.py. Do not edit.

import { type Content, type Listing, type Page, Transport } from "./transport.js";

export type Access = "read_only" | "copy_on_write";

/** An agent's latest revision and its live state. */
export type Agent = {
  budget: Budget;
  /** Bundles of MCP servers that run in the sandbox, each as `name@version`. */
  capabilities: Array<string>;
  /** Functions that the application runs itself. */
  client_tools: Array<ClientTool>;
  completion_window: Window;
  /** Tasks that may run at once. */
  concurrency: number;
  /** The MCP servers and registries that its tasks need. */
  connections: Array<Requirement>;
  /** The models that `delegate` may use. With none, the tool is absent. */
  delegate_models: Array<string>;
  /** Who hears when its tasks end or need a person. */
  deliver_to: Receivers;
  harness: Harness;
  /** Who the agent is. What to do comes with each task. */
  instructions: string;
  limits: Limits;
  memory: Memory;
  /** `provider/model`. */
  model: string;
  name: string;
  /** A policy's name. Each task freezes its latest version. */
  policy: string;
  /** Work that it starts by the clock. */
  schedule: Array<Schedule>;
  /** The agents that `send_task` may address, by name. */
  send_to: Array<string>;
  tools: AgentTools;
  workspace: Workspace;
  /** Whether a task needs a person, whatever the others are doing. */
  attention: boolean;
  blocked_reason: BlockedReason | null;
  created_at: string;
  harness_sha256: Digest | null;
  id: AgentId;
  next_wake_at: string | null;
  /** The cap, with any extra amount that a person has approved for this period. */
  period_cap_micro_usd: Micros;
  period_spent_micro_usd: Micros;
  revision: number;
  /** Signs its deliveries. Only the reply that gives it its first receiver shows this. */
  signing_secret: string | null;
  status: AgentStatus;
  wakes: number;
};

/** Everything that one revision holds. */
export type AgentConfig = {
  budget: Budget;
  /** Bundles of MCP servers that run in the sandbox, each as `name@version`. */
  capabilities?: Array<string>;
  /** Functions that the application runs itself. */
  client_tools?: Array<ClientTool>;
  completion_window?: Window;
  /** Tasks that may run at once. */
  concurrency?: number;
  /** The MCP servers and registries that its tasks need. */
  connections?: Array<Requirement>;
  /** The models that `delegate` may use. With none, the tool is absent. */
  delegate_models?: Array<string>;
  /** Who hears when its tasks end or need a person. */
  deliver_to?: Receivers;
  harness?: Harness;
  /** Who the agent is. What to do comes with each task. */
  instructions?: string;
  limits?: Limits;
  memory?: Memory;
  /** `provider/model`. */
  model: string;
  name: string;
  /** A policy's name. Each task freezes its latest version. */
  policy?: string;
  /** Work that it starts by the clock. */
  schedule?: Array<Schedule>;
  /** The agents that `send_task` may address, by name. */
  send_to?: Array<string>;
  tools?: ToolFlags;
  workspace?: Workspace;
};

export type AgentId = string;

/** `limits` and `tools` merge field by field. The rest replaces. */
export type AgentPatch = {
  budget?: Budget;
  /** Bundles of MCP servers that run in the sandbox, each as `name@version`. */
  capabilities?: Array<string>;
  /** Functions that the application runs itself. */
  client_tools?: Array<ClientTool>;
  completion_window?: Window;
  /** Tasks that may run at once. */
  concurrency?: number;
  /** The MCP servers and registries that its tasks need. */
  connections?: Array<Requirement>;
  /** The models that `delegate` may use. With none, the tool is absent. */
  delegate_models?: Array<string>;
  /** Who hears when its tasks end or need a person. */
  deliver_to?: Receivers;
  harness?: Harness;
  /** Who the agent is. What to do comes with each task. */
  instructions?: string;
  limits?: Limits;
  memory?: Memory;
  /** `provider/model`. */
  model?: string;
  name?: string;
  /** A policy's name. Each task freezes its latest version. */
  policy?: string;
  /** Work that it starts by the clock. */
  schedule?: Array<Schedule>;
  /** The agents that `send_task` may address, by name. */
  send_to?: Array<string>;
  tools?: ToolFlags;
  workspace?: Workspace;
};

export type AgentStatus = "stopped" | "running" | "blocked" | "braked" | "idle";

export type AgentTools = {
  browser: Flag;
  connections: Flag;
  delegation: Flag;
  sandbox: Flag;
  storage: Flag;
  web_search: Flag;
};

export type App = {
  /** The App's id or client id. */
  id: string;
  /** In PEM, as GitHub hands it out. */
  private_key: Secret;
};

export type Approval = {
  agent_id: AgentId;
  /** The parts of the call that ask, which is what a `task` decision remembers. */
  asks: Array<Asked>;
  created_at: string;
  decided_at: string | null;
  decided_by: Author | null;
  decision: Decision | null;
  /** An `Edit` or `Write` as a unified diff. */
  diff: string | null;
  expires_at: string;
  id: ApprovalId;
  /** The whole input. This and the next two are null or empty once the task's content is erased. */
  input?: unknown;
  note: string | null;
  reason: Label;
  rule: Label | null;
  /** What the task had spent when it asked. */
  spent_micro_usd: Micros;
  status: ApprovalStatus;
  task_id: TaskId;
  tool: Label;
  tool_call_id: CallId;
};

export type ApprovalId = string;

export type ApprovalStatus = "pending" | "approved" | "denied" | "expired" | "withdrawn";

export type Asked = {
  rule: Label;
  /** Its first and one-past-last byte in `input.command`. */
  span: Array<number> | null;
  subject: string;
};

/** A bundle as a spec freezes it. Its tools stand among the spec's own. */
export type Attached = {
  pin: string;
  servers: Array<string>;
  sha256: Digest;
};

/** One change to who may do what. */
export type AuditEntry = {
  /** A noun and a verb, such as `token.revoked`. */
  action: string;
  at: string;
  author: Author;
  details: Record<string, unknown>;
  id: AuditId;
  /** The name or id of what was changed. */
  subject: string;
};

export type AuditId = string;

export type Auth = "none" | "token" | "oauth" | "app";

/** Who did something: a member's or token's name, or the id of the task or trigger that acted. */
export type Author = string;

export type Authorize = {
  /** By default, the one that was used before. */
  redirect_url?: string | null;
};

export type Backend = "namespaces" | "docker" | "podman" | "microvm" | "kubernetes";

/** A requirement as one task has it resolved. The connection's standing and credential are read at each use. */
export type Binding = {
  connection_id: ConnectionId;
  format: Format | null;
  kind: ConnectionKind;
  member_id: MemberId | null;
  name: string;
  url: string;
};

export type BlockedReason = "needs_input" | "approval" | "tool_result" | "budget";

export type BodyFormat = "webhook" | "slack";

export type Budget = {
  /** The fraction of the cap at which `budget_alert` fires, once a period. */
  alert_at?: number | null;
  /** What the agent may spend in one period. */
  cap_micro_usd: Micros;
  /** If false, a task that reaches the cap asks a person for a stated extra amount. */
  hard?: boolean;
  /** What one task may spend, with its children. */
  max_task_micro_usd: Micros;
  max_tokens?: number | null;
  max_tool_calls?: number | null;
  max_wall_ms?: number | null;
  period: Period;
};

export type Bundle = {
  name: string;
  servers: Array<StdioServer>;
  summary?: string;
};

export type CallId = string;

export type Callback = {
  /** The whole address that the browser was sent back to. */
  url: Secret;
};

export type Cancel = {
  /** Kill the sandbox now, and do not wait for the running tool. */
  force?: boolean;
};

/** A published version, in which every server has its tools. */
export type Capability = {
  author: Author;
  created_at: string;
  name: string;
  pin: string;
  servers: Array<StdioServer>;
  /** Of `servers`. */
  sha256: Digest;
  summary: string;
  version: number;
};

/** What one task may use, with its children. A policy, an agent and a task each set them, and the lowest holds. */
export type Ceilings = {
  max_task_micro_usd?: Micros | null;
  max_tokens?: number | null;
  max_tool_calls?: number | null;
  max_wall_ms?: number | null;
};

export type ChangedCall = {
  after: Verdict;
  /** Both are the policy's own verdicts, before autonomy or an approval. */
  before: Verdict;
  input: Record<string, unknown>;
  rule: Label | null;
  task_id: TaskId;
  tool: string;
  tool_call_id: CallId;
};

export type Channel = "webhook" | "slack" | "github_comment" | "github_check";

export type Check = {
  autonomous?: boolean;
  input: unknown;
  metadata?: Record<string, unknown>;
  tool: string;
  /** A draft to judge by, in place of the latest version. */
  yaml?: string | null;
};

/** A person's own command, to run on a copy of an ended task's files. */
export type CheckCommand = {
  command: string;
};

export type CheckResult = {
  output: string;
  passed: boolean;
};

export type Checked = {
  asks: Array<Asked>;
  explanation: string;
  /** The verdict before autonomy rewrote it. */
  original_verdict: Verdict;
  reason: Label;
  rule: Label | null;
  verdict: Verdict;
};

export type ClientTool = {
  description: string;
  name: string;
  /** It changes nothing, so `ask` mode and read-only trust offer it too. */
  read_only?: boolean;
  /** JSON Schema of the input, which is an object. */
  schema: Record<string, unknown>;
  /** How long a call waits for its result. A day, by default. */
  timeout_ms?: number;
};

export type Clock = {
  /** Minute, hour, day of the month, month and day of the week. */
  cron: string;
  /** An IANA time zone. */
  tz?: string;
};

export type Code = "invalid_input" | "invalid_model" | "window_unavailable" | "unauthorized" | "forbidden" | "resource_not_found" | "task_not_replyable" | "duplicate_request" | "conflict" | "budget_exhausted" | "insufficient_credits" | "too_large" | "rate_limited" | "agent_runtime_unavailable" | "internal";

/** Never holds a secret. */
export type Connection = {
  auth: Auth;
  /** The page at which a person agrees. Only the reply that starts an authorization has it. */
  authorization_url: string | null;
  created_at: string;
  created_by: Author;
  format: Format | null;
  id: ConnectionId;
  kind: ConnectionKind;
  member_id: MemberId | null;
  name: string;
  owner: Owner;
  revoked_by: Author | null;
  status: Standing;
  /** The snapshot that new tasks freeze their tools from. Lists leave it out. */
  tools: Array<McpTool> | null;
  tools_at: string | null;
  trust_hints: boolean;
  url: string;
  username: string | null;
};

export type ConnectionId = string;

export type ConnectionKind = "mcp" | "git" | "registry" | "github";

export type Credential = "token" | "signing_secret" | "ingress_secret";

export type Decide = {
  decision: Decision;
  /** With `deny`, the model reads it. */
  note?: string | null;
};

export type Decision = "once" | "task" | "deny";

export type Deliverable = {
  agent_id: AgentId;
  bytes: number | null;
  created_at: string;
  /** This and the next two are null when there is no artifact. */
  file_name: string | null;
  final: boolean;
  harness_sha256: Digest;
  id: DeliverableId;
  kind: DeliverableKind;
  no_artifact_reason: string | null;
  sha256: Digest | null;
  task_id: TaskId;
  title: string;
};

export type DeliverableId = string;

export type DeliverableKind = "report" | "doc" | "code" | "dataset" | "image" | "video" | "pr" | "deploy" | "other";

export type Delivered = {
  /** The artifact, if it is text of up to 1 MiB. */
  content: string | null;
  deliverable: Deliverable;
  /** Minted on each read. It needs no credential, and expires in an hour. */
  download_url: string | null;
};

export type Delivery = {
  agent_id: AgentId;
  /** The latest 50, oldest first. */
  attempts: Array<DeliveryAttempt>;
  channel: Channel;
  created_at: string;
  event: Occasion | null;
  /** Also the `webhook-id` of each attempt. */
  id: DeliveryId;
  next_attempt_at: string | null;
  /** A pull request, or a URL's origin. The rest of a URL may be secret. */
  receiver: string;
  status: DeliveryStatus;
  task_id: TaskId;
  trigger_id: TriggerId | null;
};

export type DeliveryAttempt = {
  at: string;
  duration_ms: number;
  error: string | null;
  /** The receiver's HTTP status, if it answered. */
  status: number | null;
};

export type DeliveryId = string;

export type DeliveryStatus = "pending" | "delivered" | "failed" | "cancelled";

export type Dialect = "anthropic" | "openai-responses" | "openai-chat";

/** 256 bits, in hex. */
export type Digest = string;

export type Effect = "read" | "talk" | "write";

export type Entry = {
  parts: Array<Part>;
  role: "user";
} | {
  calls: Array<ToolCall>;
  native: Native | null;
  text: string;
  role: "assistant";
} | {
  is_error: boolean;
  parts: Array<Part>;
  provider_id: string;
  tool_call_id: CallId;
  role: "tool";
};

/** What erasing destroyed, and where its words may live on. */
export type Erasure = {
  /** Tasks that continued, remembered or were sent by an erased one. Erase them too if they may quote it. */
  built_on: Array<TaskId>;
  /** The tasks whose content is gone, children included. */
  erased: Array<TaskId>;
};

export type ErrorDetail = {
  code: Code;
  /** `field` names a bad field; `line` and `column` place a mistake in a file. */
  details?: Record<string, unknown>;
  message: string;
};

export type ErrorBody = {
  error: ErrorDetail;
};

export type AgentEvent = {
  at: string;
  data: Record<string, unknown>;
  /** An open set: keep a default branch. */
  kind: string;
  /** The position in the agent's log. A live `text_delta` has none. */
  seq: number | null;
  task_id: TaskId;
  /** The position in the task's log. A live `text_delta` has none. */
  task_seq: number | null;
};

export type EventPage = {
  /** The first position from which the log is whole. */
  earliest_seq: number;
  items: Array<AgentEvent>;
  next_cursor: string | null;
  /** Whether retention has removed events after the position asked for. */
  truncated: boolean;
};

/** What a sandbox is shown of its host, beside the system. */
export type Exposed = {
  /** Paths that lead to the workspace, for a virtual environment that holds the original folder's path. */
  aliases: Array<string>;
  /** Variables by which the toolchains find their folders. */
  env: Record<string, string>;
  /** Toolchains' settings without their credentials, by path in the sandbox. */
  files: Record<string, string>;
  folders: Array<Exposure>;
  /** Folders put ahead of the system's on `PATH`. */
  path: Array<string>;
};

export type Exposure = {
  access: Access;
  /** In the sandbox. */
  at: string;
  /** Credential files in it, which are covered. */
  hidden?: Array<string>;
  /** On the host. */
  path: string;
};

/** A file sent with a task or a reply. Give `text` or `data`. */
export type Attachment = {
  /** Base64. Images and PDFs are known by their content, and shown to the model. */
  data?: string | null;
  name: string;
  text?: string | null;
};

export type Fire = {
  /** When it was due, or came in. */
  at: string;
  id: FireId;
  outcome: FireOutcome;
  reason: string | null;
  /** The repository or pull request that it is for, or empty. */
  subject: string;
  task_id: TaskId | null;
  trigger_id: TriggerId;
};

export type FireId = string;

export type FireOutcome = "run" | "collapsed" | "skipped" | "waiting" | "failed";

export type FireTimes = {
  items: Array<string>;
};

/** A tool flag as asked for and as it holds. */
export type Flag = {
  effective: unknown;
  /** Why the two differ. */
  reason: string | null;
  requested: unknown;
};

export type Fork = {
  text: string;
  /** The last turn to keep. 0 keeps only the request. By default, the latest that is over. */
  turn?: number | null;
};

export type Format = "pypi" | "npm" | "cargo";

/** What a `github` connection may have beside a token. */
export type GithubSecrets = {
  app?: App | null;
  webhook_secret?: Secret | null;
};

export type Grant = {
  /** Added to the balance. From the first grant on, the organisation spends only what it was granted. */
  amount_micro_usd: Micros;
};

export type GrantType = "authorization_code" | "client_credentials";

export type Harness = KnownHarness | OwnHarness;

export type HeldBy = "cgroup" | "rlimit" | "machine" | "remit";

export type HeldLimit = {
  amount: number;
  by: HeldBy;
  /** The setting's name, which gives the unit. */
  name: string;
};

/** Whom a credential speaks for. */
export type Identity = {
  member_id: MemberId | null;
  name: Author;
  org: string;
  org_id: OrgId;
  role: Role;
  token_id: TokenId;
};

export type Invoke = {
  /** The values of the slots. */
  context?: Record<string, unknown>;
  /** Permanent, for each trigger: sending it again starts nothing more. */
  idempotency_key?: string | null;
};

/** The first task that an invocation made, and what it did for each repository. */
export type Invoked = {
  agent_id: AgentId;
  blocked_reason: BlockedReason | null;
  cancel_requested_at: string | null;
  created_at: string;
  erased_at: string | null;
  error: string | null;
  finished_at: string | null;
  id: TaskId;
  metadata: Record<string, unknown>;
  missed_fires: number;
  mode: Mode;
  parent_id: TaskId | null;
  /** The client calls, of the task or its children, that wait for `tool_results`. */
  pending_tool_calls: Array<PendingCall>;
  personal_to: MemberId | null;
  /** What the task, or a child of it, asks while it waits with `needs_input`. */
  question: string | null;
  result: string | null;
  result_json?: unknown;
  revision: number;
  source: Source;
  /** With its children. */
  spent_micro_usd: Micros;
  status: Status;
  /** Null once the content is erased. */
  text: string | null;
  trigger_id: TriggerId | null;
  turns: number;
  /** When the task goes on by itself: its start, an approval's expiry or the turn of the period. */
  wake_at: string | null;
  wakes: number;
  window: Window;
  fires: Array<Fire>;
};

export type Isolation = {
  backend: Backend;
  /** Whether Landlock stands as a second guard behind the mounts. */
  landlock: boolean;
  limits: Array<HeldLimit>;
  /** Whether copy-on-write folders work. Without them a workspace is a plain copy. */
  overlays: boolean;
  /** A container's runtime, a pod's RuntimeClass, or a micro-VM's accelerator: `kvm` or `tcg`. */
  runtime: string | null;
};

export type KnownHarness = "builtin" | "claude-code" | "codex";

/** A name or phrase from the program or an operator's configuration, never from a task or a model. */
export type Label = string;

export type LeftOut = {
  path: string;
  reason: Omission;
};

/** Materialised when an agent is created, so no default moves under it. */
export type Limits = {
  /** Time that a background command may run. */
  deferredMaxMs?: number;
  /** Levels of child tasks below a root. */
  maxDepth?: number;
  /** Polls, ever further apart, while a task only waits for background commands. */
  maxPollAttempts?: number;
  /** Model and brokered requests in one wake, after which the task yields. */
  maxSubrequestsPerSlice?: number;
  /** Calls of one reply past this number are denied. */
  maxToolCallsPerTurn?: number;
  /** Model calls in one wake, after which the task yields. */
  maxTurnsPerSlice?: number;
  /** Model calls in one task. */
  maxTurnsPerTask?: number;
  /** Time in one wake, after which the task yields. */
  sliceWallMs?: number;
  /** Time that one task may run. Queued and parked time does not count. */
  taskWallMs?: number;
  /** Time for one tool call. */
  toolTimeoutMs?: number;
  /** Time for one model call. */
  turnWallMs?: number;
};

/** A tool as its MCP server describes it. */
export type McpTool = {
  description: string;
  name: string;
  /** The server's own claim that the tool changes nothing. */
  read_only_hint: boolean;
  schema: Record<string, unknown>;
};

export type Member = {
  created_at: string;
  email: string | null;
  id: MemberId;
  name: string;
  role: Role;
  /** The member's first token, shown only when the member is added. One who can use single sign-on gets none. */
  token: string | null;
};

export type MemberChange = {
  role: Role;
};

export type MemberId = string;

export type Memory = "shared" | "fresh";

/** A reply to a question, or a steer. */
export type Message = {
  files?: Array<Attachment>;
  text: string;
};

/** Millionths of a US dollar. */
export type Micros = number;

export type Mode = "act" | "ask";

export type ModelInfo = {
  context: number;
  /** Whether `remit run` picks it when given no model. */
  default: boolean;
  dialect: Dialect;
  /** `provider/model`. */
  id: string;
  images: boolean;
  /** The variable that holds the provider's key, if it needs one. */
  key_env: string | null;
  /** Whether the key is set, or none is needed. */
  key_set: boolean;
  max_output: number;
  pdfs: boolean;
  /** By rising size of prompt. There is always one. */
  prices: Array<PriceInfo>;
  /** The day on which the price list was made. None for a price from the configuration. */
  prices_as_of: string | null;
  /** The day on which these prices began, where that is known. */
  prices_since: string | null;
  windows: Array<Window>;
};

export type ModelSpec = {
  /** Tokens that one call can hold. */
  context: number;
  dialect: Dialect;
  /** Whether it can be shown images. */
  images: boolean;
  max_output: number;
  /** Whether it can be shown PDFs. */
  pdfs: boolean;
  /** By rising size of prompt. A model without prices costs nothing. */
  prices: Array<Tier>;
  /** What the provider multiplies prices by if it keeps a call within one region, in millionths. */
  regional_rate: number;
  /** Further fields of every request, such as the window's service tier. */
  request: Record<string, unknown>;
  /** `provider/model`. */
  slug: string;
  /** What the completion window multiplies prices by, in millionths. */
  window_rate: number;
};

/** Files that persist between tasks, of which one runs at a time. */
export type NamedWorkspace = {
  created_at: string;
  held_by: TaskId | null;
  id: WorkspaceId;
  name: string;
  source: WorkspaceSpec;
};

export type Native = {
  dialect: Dialect;
  /** JSON, kept as text so that no byte of it changes. */
  json: string;
};

export type NewConnection = {
  app?: App | null;
  format?: Format | null;
  kind: ConnectionKind;
  name: string;
  oauth?: OauthSettings | null;
  owner?: Owner;
  token?: Secret | null;
  /** For `mcp`: believe the server when it says that a tool only reads. */
  trust_hints?: boolean;
  /** The MCP endpoint, the registry's index, or what the URLs of git repositories start with. */
  url?: string | null;
  /** For `git` and `registry`: the token is this user's password. */
  username?: string | null;
  webhook_secret?: Secret | null;
};

export type NewCredential = {
  /** Unfinished tasks use it from their next call. */
  token: Secret;
};

export type NewMember = {
  /** The address by which single sign-on knows this person. */
  email?: string | null;
  name: string;
  role?: Role | null;
};

export type NewOrg = {
  name: string;
};

export type NewPolicy = {
  /** The version that this one was edited from, or 0 for none. If another has been published since, 409. */
  base_version?: number | null;
  name: string;
  summary?: string;
  yaml: string;
};

export type NewStop = {
  /** Every organisation can read it. */
  reason?: string | null;
};

export type NewTask = {
  /** Nobody is watching: the policy's `autonomous` setting answers in place of a person. */
  autonomous?: boolean;
  /** It can only tighten the policy's and the agent's ceilings. */
  budget?: Ceilings;
  continues?: TaskId | null;
  files?: Array<Attachment>;
  /** Permanent, for each agent: sending it again returns the same task. */
  idempotency_key?: string | null;
  /** Share memory only with tasks that have the same key. */
  memory_key?: string | null;
  metadata?: Record<string, unknown>;
  mode?: Mode;
  /** A JSON Schema that the result must meet. The result is then also in `result_json`. */
  output_schema?: Record<string, unknown> | null;
  text: string;
  window?: Window | null;
  workspace?: Workspace | null;
};

export type NewToken = {
  /** No later than the caller's own token expires, which is the default. */
  expires_at?: string | null;
  kind?: TokenKind | null;
  /** What it is for. */
  name: string;
  role?: Role | null;
};

export type NewWorkspace = {
  name: string;
  /** What it holds at first, and the `env`, `image` and `setup` of its tasks. */
  source?: Workspace;
};

export type OauthSettings = {
  /** A client registered beforehand, or the URL of a client metadata document. Without one, Remit registers itself. */
  client_id?: string | null;
  client_secret?: Secret | null;
  grant_type?: GrantType;
  /** Where the browser is sent afterwards. By default, a loopback address at which `remit connection` listens. */
  redirect_url?: string | null;
  /** Beside those that the server asks for. */
  scopes?: Array<string>;
};

export type Occasion = "task_ended" | "approval_requested" | "question_asked" | "budget_alert" | "braked";

export type Omission = "ignored" | "special_file" | "data_folder" | "nested_git" | "unreadable" | "too_deep" | "too_large";

export type OneOrMore = Receiver | Array<Receiver>;

export type Org = {
  created_at: string;
  credit_micro_usd: Micros | null;
  id: OrgId;
  limits: OrgLimits;
  name: string;
  /** Its first owner's token, shown only when it is created. */
  token: string | null;
  /** Whether it is granted each tool. */
  tools: Record<string, boolean>;
};

export type OrgId = string;

/** An organisation's rate limit and quotas. */
export type OrgLimits = {
  max_agents: number;
  max_members: number;
  /** Root tasks that have not ended. */
  max_open_tasks: number;
  /** On each replica. A whole minute's worth may come at once. */
  requests_per_minute: number;
};

/** Those that are left out stay as they are. */
export type OrgLimitsChange = {
  max_agents?: number | null;
  max_members?: number | null;
  max_open_tasks?: number | null;
  requests_per_minute?: number | null;
};

/** What a tool gives back to the model. */
export type Output = {
  is_error: boolean;
  parts: Array<Part>;
};

export type Overlap = "allow" | "skip" | "replace" | "collapse";

/** A user's own program. */
export type OwnHarness = {
  command: Array<string>;
  /** Tools of its own, which policies judge by these names. */
  tools?: Array<string>;
};

export type Owner = "organization" | "user";

export type Part = {
  text: string;
  type: "text";
} | {
  data: string;
  media_type: string;
  name: string;
  type: "media";
};

/** A call that the gate has allowed, and that waits for the application. */
export type PendingCall = {
  /** When it stops waiting, and is recorded as `may_have_run`. */
  expires_at: string | null;
  input: Record<string, unknown>;
  /** The task itself, or one of its children. */
  task_id: TaskId;
  tool: string;
  /** It never changes, so it can key the call's effect. */
  tool_call_id: CallId;
};

export type Period = "total" | "day" | "week" | "month" | "year";

export type PolicySnapshot = {
  name: string;
  /** 0 for a built-in policy. */
  version: number;
  yaml: string;
};

export type PolicyVersion = {
  author: Author;
  created_at: string | null;
  name: string;
  summary: string;
  /** 0 for a built-in policy. */
  version: number;
  yaml: string;
};

export type PostedResult = {
  is_error?: boolean;
  /** Text, or any other JSON. */
  output: unknown;
  tool_call_id: CallId;
};

export type Preview = {
  /** By default, now. */
  after?: string | null;
  /** By default, 5. */
  count?: number | null;
  cron: string;
  tz?: string;
};

/** US dollars for a million tokens, in a call whose prompt is longer than `above` tokens. */
export type PriceInfo = {
  above: number;
  cache_read: string;
  cache_write: string;
  cache_write_long: string;
  input: string;
  output: string;
};

export type PullAction = "opened" | "reopened" | "synchronize" | "ready_for_review" | "review_requested" | "labeled" | "edited" | "closed";

/** The pull request events that fire a trigger, and what is sent back. */
export type PullRequests = {
  actions?: Array<PullAction>;
  check?: boolean;
  comment?: boolean;
  /** The organisation's `github` connection. */
  connection: string;
  drafts?: boolean;
  /** Their tasks run in the read-only trust tier. */
  forks?: boolean;
  /** Each is `owner/name` or `owner/*`. */
  repositories: Array<string>;
};

/** The operator's prices for everything but inference. What has none is metered and free. */
export type Rates = Record<string, Micros>;

export type Receipt = {
  /** The spec's digest, then one link for each event. */
  chain: Array<Digest>;
  /** As the ledger holds them, without content. */
  events: Array<Record<string, unknown>>;
  format: string;
  /** The signer's key, in hex. Anyone can put a key here: verify against a copy that you trust. */
  public_key: string;
  signature: string;
  spec: Record<string, unknown>;
};

export type ReceiptKey = {
  /** Ed25519, in hex. */
  public_key: string;
};

/** What became of a signed event. There are no fires if no trigger wants it. */
export type Received = {
  fires: Array<Fire>;
};

export type Receiver = {
  events?: Array<Occasion>;
  format?: BodyFormat;
  url: string;
};

export type Receivers = OneOrMore | null;

export type Replay = {
  /** A `next_cursor`, to go on with older tasks. */
  after?: string | null;
  /** How many of the policy's latest tasks to go through: 100 by default, and up to 1,000. */
  limit?: number | null;
  yaml: string;
};

export type Replayed = {
  calls_judged: number;
  /** The calls whose verdict would change. */
  items: Array<ChangedCall>;
  next_cursor: string | null;
  /** Tasks that could not be replayed, since their content or events are gone. */
  tasks_skipped: number;
};

export type Reply = {
  calls: Array<ToolCall>;
  native: Native | null;
  text: string;
};

export type Repository = {
  connection?: string | null;
  ref?: string | null;
  url: string;
};

/** What a revision needs. It never says whose. */
export type Requirement = {
  name: string;
  owner?: Owner;
  /** By the server's own names. Without it, all that the snapshot holds. */
  tools?: Array<string> | null;
};

export type Rescue = {
  /** The name or id of the member who gets a token. */
  member: string;
};

export type Revert = {
  base_version?: number | null;
  summary?: string | null;
  /** The version whose text is published again. */
  version: number;
};

export type Revision = {
  budget: Budget;
  /** Bundles of MCP servers that run in the sandbox, each as `name@version`. */
  capabilities?: Array<string>;
  /** Functions that the application runs itself. */
  client_tools?: Array<ClientTool>;
  completion_window?: Window;
  /** Tasks that may run at once. */
  concurrency?: number;
  /** The MCP servers and registries that its tasks need. */
  connections?: Array<Requirement>;
  /** The models that `delegate` may use. With none, the tool is absent. */
  delegate_models?: Array<string>;
  /** Who hears when its tasks end or need a person. */
  deliver_to?: Receivers;
  harness?: Harness;
  /** Who the agent is. What to do comes with each task. */
  instructions?: string;
  limits?: Limits;
  memory?: Memory;
  /** `provider/model`. */
  model: string;
  name: string;
  /** A policy's name. Each task freezes its latest version. */
  policy?: string;
  /** Work that it starts by the clock. */
  schedule?: Array<Schedule>;
  /** The agents that `send_task` may address, by name. */
  send_to?: Array<string>;
  tools?: ToolFlags;
  workspace?: Workspace;
  author: Author;
  created_at: string;
  revision: number;
};

export type Role = "owner" | "admin" | "member" | "approver" | "viewer";

export type Rotate = {
  credential?: Credential;
  value?: Secret | null;
};

export type Rotated = {
  /** The SHA-256 of the new key's 64 hex digits. */
  key_sha256: string;
};

/** It holds the digest of the task's text and never the text, so it outlives erasure. */
export type RunSpec = {
  agent_id: AgentId;
  autonomous: boolean;
  budget: Ceilings;
  capabilities?: Array<Attached>;
  connections: Array<Binding>;
  continues: TaskId | null;
  created_at: string;
  delegate_models: Array<ModelSpec>;
  /** Levels below the root task. */
  depth: number;
  /** For a fork: the last turn that it takes of the task that it continues. */
  forked_at: number | null;
  harness: Harness;
  instructions: string;
  invoked_by: Author;
  isolation: Isolation | null;
  limits: Limits;
  metadata: Record<string, unknown>;
  mode: Mode;
  model: ModelSpec;
  output_schema: Record<string, unknown> | null;
  parent_id: TaskId | null;
  personal_to: MemberId | null;
  policy: PolicySnapshot;
  rates: Rates;
  revision: number;
  send_to: Array<string>;
  source: Source;
  strategy: Strategy;
  /** The whole system prompt. Vendors bind signed thinking to it, so it must outlast an upgrade. */
  system: string;
  task_id: TaskId;
  text_digest: Digest;
  tools: Array<Tool>;
  trust: Trust;
  /** The price tier. */
  window: Window;
  workspace: WorkspaceSpec;
};

export type Runner = "sandbox" | "bundle" | "browser" | "user" | "harness" | "child" | "client" | "storage" | "deliver" | "handoff" | "connection" | "search" | "pull_request";

/** An entry of an agent's `schedule`: shorthand for a trigger with a clock. */
export type Schedule = {
  cron: string;
  enabled?: boolean;
  text: string;
  tz?: string;
  window?: Window | null;
};

/** It serialises in the clear, to be sealed or sent to its own server, so no reply type may hold one. */
export type Secret = string;

/** Secrets, in the one reply that shows them. */
export type Shown = {
  /** Verifies what comes in through `/v1/ingress`. */
  ingress_secret: string | null;
  /** Signs deliveries. */
  signing_secret: string | null;
  /** Invokes the trigger and reads the tasks that it made. */
  token: string | null;
};

export type Source = "api" | "schedule" | "webhook" | "agent" | "self";

/** Amounts are decimal strings. A credit is a US dollar. */
export type Spend = {
  /** What was taken from the organisation's credit. One record feeds both, so it equals `spent_credits`. */
  billed_credits: string;
  /** `component`, `task`, `agent`, `model`, `day` or `metadata.KEY`. */
  by: string;
  groups: Array<SpendGroup>;
  next_cursor: string | null;
  spent_credits: string;
  spent_micro_usd: string;
};

export type SpendGroup = {
  /** By component, that component's calls. Otherwise, model calls. */
  calls: number;
  key: string;
  rate_configured: boolean | null;
  /** Always `meter`. */
  source: string;
  spent_credits: string;
  spent_micro_usd: string;
  unit: string | null;
  /** By component only: what the meter counted, in `unit`. */
  units: number | null;
};

export type Standing = "active" | "needs_authorization" | "revoked";

export type Status = "queued" | "running" | "waiting" | "braked" | "done" | "failed" | "cancelled" | "budget_exceeded";

export type StdioServer = {
  /** A program and its arguments. No shell reads them. */
  command: Array<string>;
  /** The agent can read these, so they hold no secret. */
  env?: Record<string, string>;
  /** Written to `/tmp/mcp/NAME/` each time that it starts. */
  files?: Array<Attachment>;
  /** A container image in which to ask it for its tools. */
  image?: string | null;
  /** Its tools are named `mcp__NAME__TOOL`. */
  name: string;
  /** If they are left out, publishing starts the server, with no network, and asks it. */
  tools?: Array<McpTool> | null;
  /** Take its word for which tools change nothing. */
  trust_hints?: boolean;
};

export type Stop = {
  reason: string | null;
  since: string;
};

export type StoredFile = {
  bytes: number;
  key: string;
  sha256: Digest;
  stored_at: string;
  /** The task that wrote it. Erasing that task erases the file. */
  task_id: TaskId;
  tool_call_id: CallId;
};

export type Strategy = {
  /** Calls a turn that the prompt suggests. */
  batch_hint: number;
  /** Tool calls that may run at once. */
  fan_out: number;
  /** Child tasks that may be unfinished at once. */
  live_subagents: number;
  window: Window;
};

export type Switch = {
  reason: string | null;
  since?: string;
  stopped: boolean;
};

export type Task = {
  agent_id: AgentId;
  blocked_reason: BlockedReason | null;
  cancel_requested_at: string | null;
  created_at: string;
  erased_at: string | null;
  error: string | null;
  finished_at: string | null;
  id: TaskId;
  metadata: Record<string, unknown>;
  missed_fires: number;
  mode: Mode;
  parent_id: TaskId | null;
  /** The client calls, of the task or its children, that wait for `tool_results`. */
  pending_tool_calls: Array<PendingCall>;
  personal_to: MemberId | null;
  /** What the task, or a child of it, asks while it waits with `needs_input`. */
  question: string | null;
  result: string | null;
  result_json?: unknown;
  revision: number;
  source: Source;
  /** With its children. */
  spent_micro_usd: Micros;
  status: Status;
  /** Null once the content is erased. */
  text: string | null;
  trigger_id: TriggerId | null;
  turns: number;
  /** When the task goes on by itself: its start, an approval's expiry or the turn of the period. */
  wake_at: string | null;
  wakes: number;
  window: Window;
};

export type TaskId = string;

/** The prices of a million tokens of each kind. They apply to the whole of a call whose prompt is longer than `above`. */
export type Tier = {
  above: number;
  cache_read: Micros;
  cache_write: Micros;
  cache_write_long: Micros;
  input: Micros;
  output: Micros;
};

export type Token = {
  created_at: string;
  created_by: Author;
  expires_at: string | null;
  id: TokenId;
  kind: TokenKind;
  member_id: MemberId | null;
  name: string;
  revoked_at: string | null;
  /** The most that it can do. A personal token is also held to its member's role of the moment. */
  role: Role;
  /** The token itself, shown only when it is made. */
  token: string | null;
};

export type TokenId = string;

export type TokenKind = "personal" | "service";

export type Tool = {
  /** The name that the model sees, where model APIs would refuse the real one. */
  alias: string | null;
  description: string;
  effect: Effect;
  /** The name that policies and the ledger use. */
  name: string;
  runner: Runner;
  /** JSON Schema of the input. */
  schema: Record<string, unknown>;
  /** For a client tool: how long a call waits for its result. */
  timeout_ms: number | null;
};

export type ToolCall = {
  /** The arguments as the model wrote them, which may not be JSON. */
  arguments: string;
  id: CallId | null;
  /** The name as the model wrote it. */
  name: string;
  /** The id that the provider knows the call by. */
  provider_id: string;
};

/** The tools that an agent asks for. Every flag only narrows. */
export type ToolFlags = {
  browser?: boolean;
  connections?: boolean;
  delegation?: boolean;
  /** `auto`, `none`, or the id or name of a named workspace. */
  sandbox?: string;
  storage?: boolean;
  web_search?: boolean;
};

export type ToolResult = {
  is_error: boolean;
  parts: Array<Part>;
  provider_id: string;
  tool_call_id: CallId;
};

export type ToolResults = {
  results: Array<PostedResult>;
};

export type TranscriptEntry = {
  parts: Array<Part>;
  role: "user";
  /** From 1. */
  position: number;
} | {
  calls: Array<ToolCall>;
  native: Native | null;
  text: string;
  role: "assistant";
  /** From 1. */
  position: number;
} | {
  is_error: boolean;
  parts: Array<Part>;
  provider_id: string;
  tool_call_id: CallId;
  role: "tool";
  /** From 1. */
  position: number;
};

export type Trigger = {
  /** An agent's name or id. */
  agent: string;
  autonomous?: boolean;
  /** It can only tighten the policy's and the agent's ceilings. */
  budget?: Ceilings;
  deliver_to?: Receivers;
  enabled?: boolean;
  github: PullRequests | null;
  /** It may have `{{slots}}`, after some fixed text. */
  memory_key: string | null;
  metadata?: Record<string, unknown>;
  mode?: Mode;
  name: string;
  overlap: Overlap | null;
  /** Each fire starts one task for each. */
  repositories?: Array<Repository>;
  /** By default, the agent's latest at each fire. */
  revision: number | null;
  schedule: Clock | null;
  /** The task's text, with `{{slots}}`. */
  text: string;
  window: Window | null;
  workspace: Workspace | null;
  /** Verifies what comes in through `/v1/ingress`. */
  ingress_secret: string | null;
  /** Signs deliveries. */
  signing_secret: string | null;
  /** Invokes the trigger and reads the tasks that it made. */
  token: string | null;
  agent_id: AgentId;
  created_at: string;
  deleted_at: string | null;
  /** It stands for an entry of its agent's `schedule`, and changes only with that. */
  from_agent: boolean;
  id: TriggerId;
  next_fire_at: string | null;
};

export type TriggerConfig = {
  /** An agent's name or id. */
  agent: string;
  autonomous?: boolean;
  /** It can only tighten the policy's and the agent's ceilings. */
  budget?: Ceilings;
  deliver_to?: Receivers;
  enabled?: boolean;
  github?: PullRequests | null;
  /** It may have `{{slots}}`, after some fixed text. */
  memory_key?: string | null;
  metadata?: Record<string, unknown>;
  mode?: Mode;
  name: string;
  overlap?: Overlap | null;
  /** Each fire starts one task for each. */
  repositories?: Array<Repository>;
  /** By default, the agent's latest at each fire. */
  revision?: number | null;
  schedule?: Clock | null;
  /** The task's text, with `{{slots}}`. */
  text: string;
  window?: Window | null;
  workspace?: Workspace | null;
};

export type TriggerId = string;

export type Trust = "full" | "read_only";

/** A folder that a client has sent. */
export type Upload = {
  /** The archive's SHA-256. */
  id: Digest;
};

export type Verdict = "allow" | "approve" | "deny";

export type Window = "asap" | "standard" | "flex";

/** A workspace as a caller asks for it. */
export type Workspace = {
  /** For `git_repository`: the `git` connection whose credential fetches it. */
  connection?: string | null;
  /** Variables for every command. The agent and the spec show them, so they are no place for secrets. */
  env?: Record<string, string>;
  /** A container image, on a back end that runs images. */
  image?: string | null;
  /** For `local_copy`: ignored files to take as well, as patterns in the style of `.gitignore`. */
  include?: Array<string>;
  kind: WorkspaceKind;
  /** For `local_copy`: the folder. */
  path?: string | null;
  /** For `git_repository`: a branch, tag, full ref or commit. The default is the repository's own. */
  ref?: string | null;
  /** A shell command that runs in the sandbox before the first model call. */
  setup?: string | null;
  upload?: Digest | null;
  /** For `git_repository`. */
  url?: string | null;
};

export type WorkspaceId = string;

export type WorkspaceKind = "scratch" | "local_copy" | "git_repository" | "upload";

/** A workspace as a spec freezes it. */
export type WorkspaceSpec = {
  /** For `git_repository`: the `git` connection whose credential fetches it. */
  connection: string | null;
  /** Variables for every command. The agent and the spec show them, so they are no place for secrets. */
  env?: Record<string, string>;
  /** A container image, on a back end that runs images. */
  image: string | null;
  /** For `local_copy`: ignored files to take as well, as patterns in the style of `.gitignore`. */
  include?: Array<string>;
  kind: WorkspaceKind;
  /** For `local_copy`: the folder. */
  path: string | null;
  /** For `git_repository`: a branch, tag, full ref or commit. The default is the repository's own. */
  ref: string | null;
  /** A shell command that runs in the sandbox before the first model call. */
  setup: string | null;
  upload: Digest | null;
  /** For `git_repository`. */
  url: string | null;
  /** The commit that was fetched, or that a local copy had checked out. */
  commit: string | null;
  content: Digest | null;
  exposed?: Exposed;
  /** How many files and links were taken. */
  files?: number;
  /** The first of what was not taken. A folder stands for all that it holds. */
  left_out?: Array<LeftOut>;
  left_out_count?: number;
  /** The named workspace whose files the task starts from and leaves behind. The source only fills it at first. */
  name: string | null;
  snapshot: Digest | null;
};

/** One method for each route. */
export class Operations extends Transport {
  /** Add a member */
  addMember(body: NewMember): Promise<Member> {
    return this.json({ method: "POST", path: `/v1/members`, body });
  }

  /** Start an OAuth authorization */
  authorizeConnection(connection: string, body: Authorize = {}): Promise<Connection> {
    return this.json({ method: "POST", path: `/v1/connections/${encodeURIComponent(connection)}/authorize`, body });
  }

  /** Cancel a task and its children */
  cancelTask(task: string, body: Cancel = {}): Promise<Task> {
    return this.json({ method: "POST", path: `/v1/tasks/${encodeURIComponent(task)}/cancel`, body });
  }

  /** Change a member's role */
  changeMember(member: string, body: MemberChange): Promise<Member> {
    return this.json({ method: "PATCH", path: `/v1/members/${encodeURIComponent(member)}`, body });
  }

  /** Explain the verdict on one call */
  checkPolicy(name: string, body: Check): Promise<Checked> {
    return this.json({ method: "POST", path: `/v1/policies/${encodeURIComponent(name)}/check`, body });
  }

  /** Run a command on a copy of an ended task's files */
  checkTask(task: string, body: CheckCommand): Promise<CheckResult> {
    return this.json({ method: "POST", path: `/v1/tasks/${encodeURIComponent(task)}/check`, body });
  }

  /** Create an agent */
  createAgent(body: AgentConfig): Promise<Agent> {
    return this.json({ method: "POST", path: `/v1/agents`, body });
  }

  /** Create a connection */
  createConnection(body: NewConnection): Promise<Connection> {
    return this.json({ method: "POST", path: `/v1/connections`, body });
  }

  /** Create an organisation */
  createOrg(body: NewOrg): Promise<Org> {
    return this.json({ method: "POST", path: `/v1/admin/orgs`, body });
  }

  /** Make a personal or a service token */
  createToken(body: NewToken): Promise<Token> {
    return this.json({ method: "POST", path: `/v1/tokens`, body });
  }

  /** Create a trigger */
  createTrigger(body: TriggerConfig): Promise<Trigger> {
    return this.json({ method: "POST", path: `/v1/triggers`, body });
  }

  /** Upload a folder as a gzipped tar archive */
  createUpload(content: Content): Promise<Upload> {
    return this.json({ method: "POST", path: `/v1/uploads`, content, media: "application/gzip" });
  }

  /** Create a named workspace */
  createWorkspace(body: NewWorkspace): Promise<NamedWorkspace> {
    return this.json({ method: "POST", path: `/v1/workspaces`, body });
  }

  /** Decide an approval */
  decideApproval(approval: string, body: Decide): Promise<Approval> {
    return this.json({ method: "POST", path: `/v1/approvals/${encodeURIComponent(approval)}/decision`, body });
  }

  /** Stop an agent's work, and keep its record */
  deleteAgent(agent: string): Promise<Agent> {
    return this.json({ method: "DELETE", path: `/v1/agents/${encodeURIComponent(agent)}` });
  }

  /** Delete a stored file */
  deleteStoredFile(agent: string, query: { key: string; memory_key?: string }): Promise<StoredFile> {
    return this.json({ method: "DELETE", path: `/v1/agents/${encodeURIComponent(agent)}/storage/file`, query });
  }

  /** Delete a trigger, and keep its record */
  deleteTrigger(trigger: string): Promise<Trigger> {
    return this.json({ method: "DELETE", path: `/v1/triggers/${encodeURIComponent(trigger)}` });
  }

  /** Delete a named workspace that no task holds */
  deleteWorkspace(workspace: string): Promise<NamedWorkspace> {
    return this.json({ method: "DELETE", path: `/v1/workspaces/${encodeURIComponent(workspace)}` });
  }

  /** Download an artifact, by a link that a read has minted */
  download(deliverable: string, query: { expires?: number; signature?: string } = {}): Promise<Uint8Array> {
    return this.bytes({ method: "GET", path: `/v1/downloads/${encodeURIComponent(deliverable)}`, query, anonymous: true });
  }

  /** Empty one of an agent's memories */
  eraseMemory(agent: string, query: { key?: string } = {}): Promise<Erasure> {
    return this.json({ method: "DELETE", path: `/v1/agents/${encodeURIComponent(agent)}/memory`, query });
  }

  /** Erase an ended task's content */
  eraseTask(task: string): Promise<Erasure> {
    return this.json({ method: "DELETE", path: `/v1/tasks/${encodeURIComponent(task)}/content` });
  }

  /** Finish an OAuth authorization */
  finishAuthorization(connection: string, body: Callback): Promise<Connection> {
    return this.json({ method: "POST", path: `/v1/connections/${encodeURIComponent(connection)}/callback`, body });
  }

  /** Start a new task with the transcript and files of one turn */
  forkTask(task: string, body: Fork, { idempotencyKey }: { idempotencyKey?: string } = {}): Promise<Task> {
    return this.json({ method: "POST", path: `/v1/tasks/${encodeURIComponent(task)}/fork`, body, idempotencyKey });
  }

  /** Read an agent, by id or name */
  getAgent(agent: string): Promise<Agent> {
    return this.json({ method: "GET", path: `/v1/agents/${encodeURIComponent(agent)}` });
  }

  /** Report an agent's spend */
  getAgentSpend(agent: string, query: { limit?: number; after?: string; by?: string; from?: string; to?: string } = {}): Promise<Spend> {
    return this.json({ method: "GET", path: `/v1/agents/${encodeURIComponent(agent)}/spend`, query });
  }

  /** Report an agent's spend, as CSV */
  getAgentSpendCsv(agent: string, query: { by?: string; from?: string; to?: string } = {}): Promise<Uint8Array> {
    return this.bytes({ method: "GET", path: `/v1/agents/${encodeURIComponent(agent)}/spend`, query, headers: { accept: "text/csv" } });
  }

  /** Read an approval */
  getApproval(approval: string): Promise<Approval> {
    return this.json({ method: "GET", path: `/v1/approvals/${encodeURIComponent(approval)}` });
  }

  /** Read a bundle, by `name@version` or the latest by name */
  getCapability(capability: string): Promise<Capability> {
    return this.json({ method: "GET", path: `/v1/capabilities/${encodeURIComponent(capability)}` });
  }

  /** Read a connection and its snapshot of tools */
  getConnection(connection: string): Promise<Connection> {
    return this.json({ method: "GET", path: `/v1/connections/${encodeURIComponent(connection)}` });
  }

  /** Read a deliverable, with a fresh download link */
  getDeliverable(deliverable: string): Promise<Delivered> {
    return this.json({ method: "GET", path: `/v1/deliverables/${encodeURIComponent(deliverable)}` });
  }

  /** Read a delivery */
  getDelivery(delivery: string): Promise<Delivery> {
    return this.json({ method: "GET", path: `/v1/deliveries/${encodeURIComponent(delivery)}` });
  }

  /** Read the changes, as a patch that `git apply` takes */
  getDiff(task: string, query: { since?: TaskId } = {}): Promise<Uint8Array> {
    return this.bytes({ method: "GET", path: `/v1/tasks/${encodeURIComponent(task)}/diff`, query });
  }

  /** Whom this token speaks for */
  getIdentity(): Promise<Identity> {
    return this.json({ method: "GET", path: `/v1/me` });
  }

  /** Read a member */
  getMember(member: string): Promise<Member> {
    return this.json({ method: "GET", path: `/v1/members/${encodeURIComponent(member)}` });
  }

  /** This process's metrics, for Prometheus */
  getMetrics(): Promise<Uint8Array> {
    return this.bytes({ method: "GET", path: `/v1/admin/metrics` });
  }

  /** Read an organisation */
  getOrg(org: string): Promise<Org> {
    return this.json({ method: "GET", path: `/v1/admin/orgs/${encodeURIComponent(org)}` });
  }

  /** Read a policy */
  getPolicy(name: string, query: { version?: number } = {}): Promise<PolicyVersion> {
    return this.json({ method: "GET", path: `/v1/policies/${encodeURIComponent(name)}`, query });
  }

  /** Export a signed receipt */
  getReceipt(task: string): Promise<Receipt> {
    return this.json({ method: "GET", path: `/v1/tasks/${encodeURIComponent(task)}/receipt` });
  }

  /** Read the key that verifies receipts */
  getReceiptKey(): Promise<ReceiptKey> {
    return this.json({ method: "GET", path: `/v1/receipt-key` });
  }

  /** Read the frozen spec */
  getSpec(task: string): Promise<RunSpec> {
    return this.json({ method: "GET", path: `/v1/tasks/${encodeURIComponent(task)}/spec` });
  }

  /** Report the organisation's spend */
  getSpend(query: { limit?: number; after?: string; by?: string; from?: string; to?: string } = {}): Promise<Spend> {
    return this.json({ method: "GET", path: `/v1/spend`, query });
  }

  /** Report the organisation's spend, as CSV */
  getSpendCsv(query: { by?: string; from?: string; to?: string } = {}): Promise<Uint8Array> {
    return this.bytes({ method: "GET", path: `/v1/spend`, query, headers: { accept: "text/csv" } });
  }

  /** Whether everything is stopped */
  getStop(): Promise<Switch> {
    return this.json({ method: "GET", path: `/v1/admin/stop` });
  }

  /** Download a stored file */
  getStoredFile(agent: string, query: { key: string; memory_key?: string }): Promise<Uint8Array> {
    return this.bytes({ method: "GET", path: `/v1/agents/${encodeURIComponent(agent)}/storage/file`, query });
  }

  /** Read a task */
  getTask(task: string): Promise<Task> {
    return this.json({ method: "GET", path: `/v1/tasks/${encodeURIComponent(task)}` });
  }

  /** Read what was said */
  getTranscript(task: string, query: { limit?: number; after?: string } = {}): Listing<TranscriptEntry, Page<TranscriptEntry>> {
    return this.list({ method: "GET", path: `/v1/tasks/${encodeURIComponent(task)}/transcript`, query });
  }

  /** Read a trigger, by id or name */
  getTrigger(trigger: string): Promise<Trigger> {
    return this.json({ method: "GET", path: `/v1/triggers/${encodeURIComponent(trigger)}` });
  }

  /** Read a named workspace */
  getWorkspace(workspace: string): Promise<NamedWorkspace> {
    return this.json({ method: "GET", path: `/v1/workspaces/${encodeURIComponent(workspace)}` });
  }

  /** Grant credit */
  grantCredit(org: string, body: Grant, { idempotencyKey }: { idempotencyKey?: string } = {}): Promise<Org> {
    return this.json({ method: "POST", path: `/v1/admin/orgs/${encodeURIComponent(org)}/credit`, body, idempotencyKey });
  }

  /** Grant or withhold tools */
  grantTools(org: string, body: Record<string, boolean> = {}): Promise<Org> {
    return this.json({ method: "PATCH", path: `/v1/admin/orgs/${encodeURIComponent(org)}/tools`, body });
  }

  /** Whether the process is up */
  healthz(): Promise<Uint8Array> {
    return this.bytes({ method: "GET", path: `/healthz`, anonymous: true });
  }

  /** Invoke a trigger */
  invokeTrigger(trigger: string, body: Invoke = {}): Promise<Invoked> {
    return this.json({ method: "POST", path: `/v1/triggers/${encodeURIComponent(trigger)}/invoke`, body });
  }

  /** Read or watch an agent's log, by `seq` */
  listAgentEvents(agent: string, query: { limit?: number; after?: number | string } = {}): Listing<AgentEvent, EventPage> {
    return this.list({ method: "GET", path: `/v1/agents/${encodeURIComponent(agent)}/events`, query });
  }

  /** List an agent's tasks, newest first */
  listAgentTasks(agent: string, query: { limit?: number; after?: string; status?: Status; parent_id?: TaskId; metadata?: Record<string, string> } = {}): Listing<Task, Page<Task>> {
    return this.list({ method: "GET", path: `/v1/agents/${encodeURIComponent(agent)}/tasks`, query });
  }

  /** List agents, newest first */
  listAgents(query: { limit?: number; after?: string; status?: AgentStatus } = {}): Listing<Agent, Page<Agent>> {
    return this.list({ method: "GET", path: `/v1/agents`, query });
  }

  /** List approvals, newest first */
  listApprovals(query: { limit?: number; after?: string; status?: ApprovalStatus; agent_id?: AgentId; task_id?: TaskId } = {}): Listing<Approval, Page<Approval>> {
    return this.list({ method: "GET", path: `/v1/approvals`, query });
  }

  /** List changes to policies, members, tokens and connections, newest first */
  listAudit(query: { limit?: number; after?: string } = {}): Listing<AuditEntry, Page<AuditEntry>> {
    return this.list({ method: "GET", path: `/v1/audit`, query });
  }

  /** List the latest version of each bundle */
  listCapabilities(query: { limit?: number; after?: string } = {}): Listing<Capability, Page<Capability>> {
    return this.list({ method: "GET", path: `/v1/capabilities`, query });
  }

  /** List a bundle's versions */
  listCapabilityVersions(capability: string, query: { limit?: number; after?: string } = {}): Listing<Capability, Page<Capability>> {
    return this.list({ method: "GET", path: `/v1/capabilities/${encodeURIComponent(capability)}/versions`, query });
  }

  /** List connections, newest first */
  listConnections(query: { limit?: number; after?: string } = {}): Listing<Connection, Page<Connection>> {
    return this.list({ method: "GET", path: `/v1/connections`, query });
  }

  /** List an agent's deliverables, newest first */
  listDeliverables(agent: string, query: { limit?: number; after?: string; task_id?: TaskId } = {}): Listing<Deliverable, Page<Deliverable>> {
    return this.list({ method: "GET", path: `/v1/agents/${encodeURIComponent(agent)}/deliverables`, query });
  }

  /** List deliveries with their attempts, newest first */
  listDeliveries(query: { limit?: number; after?: string; status?: DeliveryStatus; agent_id?: AgentId; trigger_id?: TriggerId; task_id?: TaskId } = {}): Listing<Delivery, Page<Delivery>> {
    return this.list({ method: "GET", path: `/v1/deliveries`, query });
  }

  /** List a trigger's fires, newest first */
  listFires(trigger: string, query: { limit?: number; after?: string } = {}): Listing<Fire, Page<Fire>> {
    return this.list({ method: "GET", path: `/v1/triggers/${encodeURIComponent(trigger)}/fires`, query });
  }

  /** List members */
  listMembers(query: { limit?: number; after?: string } = {}): Listing<Member, Page<Member>> {
    return this.list({ method: "GET", path: `/v1/members`, query });
  }

  /** List the priced models */
  listModels(query: { limit?: number; after?: string } = {}): Listing<ModelInfo, Page<ModelInfo>> {
    return this.list({ method: "GET", path: `/v1/models`, query });
  }

  /** List organisations */
  listOrgs(query: { limit?: number; after?: string } = {}): Listing<Org, Page<Org>> {
    return this.list({ method: "GET", path: `/v1/admin/orgs`, query });
  }

  /** List the latest version of each policy */
  listPolicies(query: { limit?: number; after?: string } = {}): Listing<PolicyVersion, Page<PolicyVersion>> {
    return this.list({ method: "GET", path: `/v1/policies`, query });
  }

  /** List a policy's versions, oldest first */
  listPolicyVersions(name: string, query: { limit?: number; after?: string } = {}): Listing<PolicyVersion, Page<PolicyVersion>> {
    return this.list({ method: "GET", path: `/v1/policies/${encodeURIComponent(name)}/versions`, query });
  }

  /** List an agent's revisions, oldest first */
  listRevisions(agent: string, query: { limit?: number; after?: string } = {}): Listing<Revision, Page<Revision>> {
    return this.list({ method: "GET", path: `/v1/agents/${encodeURIComponent(agent)}/revisions`, query });
  }

  /** List an agent's stored files, by key */
  listStoredFiles(agent: string, query: { limit?: number; after?: string; memory_key?: string; prefix?: string } = {}): Listing<StoredFile, Page<StoredFile>> {
    return this.list({ method: "GET", path: `/v1/agents/${encodeURIComponent(agent)}/storage`, query });
  }

  /** Read or watch a task's log, by `task_seq` */
  listTaskEvents(task: string, query: { limit?: number; after?: number | string } = {}): Listing<AgentEvent, EventPage> {
    return this.list({ method: "GET", path: `/v1/tasks/${encodeURIComponent(task)}/events`, query });
  }

  /** List every agent's tasks, newest first */
  listTasks(query: { limit?: number; after?: string; status?: Status; parent_id?: TaskId; metadata?: Record<string, string> } = {}): Listing<Task, Page<Task>> {
    return this.list({ method: "GET", path: `/v1/tasks`, query });
  }

  /** List the caller's tokens, or everyone's for an owner or admin */
  listTokens(query: { limit?: number; after?: string } = {}): Listing<Token, Page<Token>> {
    return this.list({ method: "GET", path: `/v1/tokens`, query });
  }

  /** List triggers, with those that stand for agents' schedules */
  listTriggers(query: { limit?: number; after?: string; agent?: string } = {}): Listing<Trigger, Page<Trigger>> {
    return this.list({ method: "GET", path: `/v1/triggers`, query });
  }

  /** List named workspaces, newest first */
  listWorkspaces(query: { limit?: number; after?: string } = {}): Listing<NamedWorkspace, Page<NamedWorkspace>> {
    return this.list({ method: "GET", path: `/v1/workspaces`, query });
  }

  /** Give the results of client calls */
  postToolResults(task: string, body: ToolResults): Promise<Task> {
    return this.json({ method: "POST", path: `/v1/tasks/${encodeURIComponent(task)}/tool_results`, body });
  }

  /** Show when a schedule would fire */
  previewSchedule(body: Preview): Promise<FireTimes> {
    return this.json({ method: "POST", path: `/v1/schedules/preview`, body });
  }

  /** Publish a bundle's next version */
  publishCapability(body: Bundle): Promise<Capability> {
    return this.json({ method: "POST", path: `/v1/capabilities`, body });
  }

  /** Publish a version */
  publishPolicy(body: NewPolicy): Promise<PolicyVersion> {
    return this.json({ method: "POST", path: `/v1/policies`, body });
  }

  /** Whether it can take work */
  readyz(): Promise<Uint8Array> {
    return this.bytes({ method: "GET", path: `/readyz`, anonymous: true });
  }

  /** Take a GitHub event, and fire each trigger that asks for it */
  receiveGithub(connection: string, content: Content, headers: Record<string, string>): Promise<Received> {
    return this.json({ method: "POST", path: `/v1/ingress/github/${encodeURIComponent(connection)}`, content, media: "application/json", headers, anonymous: true });
  }

  /** Fire a trigger with a Standard Webhooks message */
  receiveWebhook(trigger: string, content: Content, headers: Record<string, string>): Promise<Received> {
    return this.json({ method: "POST", path: `/v1/ingress/triggers/${encodeURIComponent(trigger)}`, content, media: "application/json", headers, anonymous: true });
  }

  /** Take a new snapshot of an MCP server's tools */
  refreshConnection(connection: string): Promise<Connection> {
    return this.json({ method: "POST", path: `/v1/connections/${encodeURIComponent(connection)}/refresh` });
  }

  /** Remove a member, and revoke their tokens */
  removeMember(member: string): Promise<Member> {
    return this.json({ method: "DELETE", path: `/v1/members/${encodeURIComponent(member)}` });
  }

  /** Replace a GitHub connection's App key or webhook secret */
  replaceGithubSecrets(connection: string, body: GithubSecrets = {}): Promise<Connection> {
    return this.json({ method: "PATCH", path: `/v1/connections/${encodeURIComponent(connection)}/github`, body });
  }

  /** Replace a connection's token */
  replaceToken(connection: string, body: NewCredential): Promise<Connection> {
    return this.json({ method: "PATCH", path: `/v1/connections/${encodeURIComponent(connection)}`, body });
  }

  /** List the past calls whose verdict a draft would change */
  replayPolicy(name: string, body: Replay): Promise<Replayed> {
    return this.json({ method: "POST", path: `/v1/policies/${encodeURIComponent(name)}/replay`, body });
  }

  /** Answer a task's question */
  replyTask(task: string, body: Message): Promise<Task> {
    return this.json({ method: "POST", path: `/v1/tasks/${encodeURIComponent(task)}/reply`, body });
  }

  /** Make a token for a member who has lost theirs */
  rescueMember(org: string, body: Rescue): Promise<Token> {
    return this.json({ method: "POST", path: `/v1/admin/orgs/${encodeURIComponent(org)}/tokens`, body });
  }

  /** Send a delivery again */
  resendDelivery(delivery: string): Promise<Delivery> {
    return this.json({ method: "POST", path: `/v1/deliveries/${encodeURIComponent(delivery)}/resend` });
  }

  /** Run tasks again */
  resumeEverything(): Promise<Switch> {
    return this.json({ method: "DELETE", path: `/v1/admin/stop` });
  }

  /** Publish an old version again */
  revertPolicy(name: string, body: Revert): Promise<PolicyVersion> {
    return this.json({ method: "POST", path: `/v1/policies/${encodeURIComponent(name)}/revert`, body });
  }

  /** Revoke a connection */
  revokeConnection(connection: string): Promise<Connection> {
    return this.json({ method: "DELETE", path: `/v1/connections/${encodeURIComponent(connection)}` });
  }

  /** Revoke a token */
  revokeToken(token: string): Promise<Token> {
    return this.json({ method: "DELETE", path: `/v1/tokens/${encodeURIComponent(token)}` });
  }

  /** Seal the keyring under a new sealing key */
  rotateSealingKey(): Promise<Rotated> {
    return this.json({ method: "POST", path: `/v1/admin/sealing_key/rotate` });
  }

  /** Replace the secret that signs an agent's deliveries */
  rotateSigningSecret(agent: string): Promise<Shown> {
    return this.json({ method: "POST", path: `/v1/agents/${encodeURIComponent(agent)}/signing_secret` });
  }

  /** Replace a trigger's token, or one of its secrets */
  rotateTrigger(trigger: string, body: Rotate = {}): Promise<Shown> {
    return this.json({ method: "POST", path: `/v1/triggers/${encodeURIComponent(trigger)}/rotate`, body });
  }

  /** Send a task */
  sendTask(agent: string, body: NewTask): Promise<Task> {
    return this.json({ method: "POST", path: `/v1/agents/${encodeURIComponent(agent)}/tasks`, body });
  }

  /** Change an organisation's rate limit and quotas */
  setOrgLimits(org: string, body: OrgLimitsChange = {}): Promise<Org> {
    return this.json({ method: "PATCH", path: `/v1/admin/orgs/${encodeURIComponent(org)}/limits`, body });
  }

  /** Tell a task something at its next turn */
  steerTask(task: string, body: Message): Promise<Task> {
    return this.json({ method: "POST", path: `/v1/tasks/${encodeURIComponent(task)}/steer`, body });
  }

  /** Cut off every call in flight, and run no task until resumed */
  stopEverything(body: NewStop = {}): Promise<Switch> {
    return this.json({ method: "POST", path: `/v1/admin/stop`, body });
  }

  /** Append a revision */
  updateAgent(agent: string, body: AgentPatch = {}): Promise<Agent> {
    return this.json({ method: "PATCH", path: `/v1/agents/${encodeURIComponent(agent)}`, body });
  }

  /** Change a trigger */
  updateTrigger(trigger: string, body: Record<string, unknown> = {}): Promise<Trigger> {
    return this.json({ method: "PATCH", path: `/v1/triggers/${encodeURIComponent(trigger)}`, body });
  }
}
