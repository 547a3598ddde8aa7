"""Generated from the OpenAPI document by scripts/generate_sdks.py. Do not edit."""

from typing import Any, Literal, NotRequired, TypeAlias, TypedDict

Access: TypeAlias = "Literal[\"read_only\", \"copy_on_write\"]"

Agent = TypedDict("Agent", {
    "budget": "Budget",
    "capabilities": "list[str]",
    "client_tools": "list[ClientTool]",
    "completion_window": "Window",
    "concurrency": "int",
    "connections": "list[Requirement]",
    "delegate_models": "list[str]",
    "deliver_to": "Receivers",
    "harness": "Harness",
    "instructions": "str",
    "limits": "Limits",
    "memory": "Memory",
    "model": "str",
    "name": "str",
    "policy": "str",
    "schedule": "list[Schedule]",
    "send_to": "list[str]",
    "tools": "AgentTools",
    "workspace": "Workspace",
    "attention": "bool",
    "blocked_reason": "BlockedReason | None",
    "created_at": "str",
    "harness_sha256": "Digest | None",
    "id": "AgentId",
    "next_wake_at": "str | None",
    "period_cap_micro_usd": "Micros",
    "period_spent_micro_usd": "Micros",
    "revision": "int",
    "signing_secret": "str | None",
    "status": "AgentStatus",
    "wakes": "int",
})

AgentConfig = TypedDict("AgentConfig", {
    "budget": "Budget",
    "capabilities": NotRequired["list[str]"],
    "client_tools": NotRequired["list[ClientTool]"],
    "completion_window": NotRequired["Window"],
    "concurrency": NotRequired["int"],
    "connections": NotRequired["list[Requirement]"],
    "delegate_models": NotRequired["list[str]"],
    "deliver_to": NotRequired["Receivers"],
    "harness": NotRequired["Harness"],
    "instructions": NotRequired["str"],
    "limits": NotRequired["Limits"],
    "memory": NotRequired["Memory"],
    "model": "str",
    "name": "str",
    "policy": NotRequired["str"],
    "schedule": NotRequired["list[Schedule]"],
    "send_to": NotRequired["list[str]"],
    "tools": NotRequired["ToolFlags"],
    "workspace": NotRequired["Workspace"],
})

AgentId: TypeAlias = "str"

AgentPatch = TypedDict("AgentPatch", {
    "budget": NotRequired["Budget"],
    "capabilities": NotRequired["list[str]"],
    "client_tools": NotRequired["list[ClientTool]"],
    "completion_window": NotRequired["Window"],
    "concurrency": NotRequired["int"],
    "connections": NotRequired["list[Requirement]"],
    "delegate_models": NotRequired["list[str]"],
    "deliver_to": NotRequired["Receivers"],
    "harness": NotRequired["Harness"],
    "instructions": NotRequired["str"],
    "limits": NotRequired["Limits"],
    "memory": NotRequired["Memory"],
    "model": NotRequired["str"],
    "name": NotRequired["str"],
    "policy": NotRequired["str"],
    "schedule": NotRequired["list[Schedule]"],
    "send_to": NotRequired["list[str]"],
    "tools": NotRequired["ToolFlags"],
    "workspace": NotRequired["Workspace"],
})

AgentStatus: TypeAlias = "Literal[\"stopped\", \"running\", \"blocked\", \"braked\", \"idle\"]"

AgentTools = TypedDict("AgentTools", {
    "browser": "Flag",
    "connections": "Flag",
    "delegation": "Flag",
    "sandbox": "Flag",
    "storage": "Flag",
    "web_search": "Flag",
})

App = TypedDict("App", {
    "id": "str",
    "private_key": "Secret",
})

Approval = TypedDict("Approval", {
    "agent_id": "AgentId",
    "asks": "list[Asked]",
    "created_at": "str",
    "decided_at": "str | None",
    "decided_by": "Author | None",
    "decision": "Decision | None",
    "diff": "str | None",
    "expires_at": "str",
    "id": "ApprovalId",
    "input": NotRequired["Any"],
    "note": "str | None",
    "reason": "Label",
    "rule": "Label | None",
    "spent_micro_usd": "Micros",
    "status": "ApprovalStatus",
    "task_id": "TaskId",
    "tool": "Label",
    "tool_call_id": "CallId",
})

ApprovalId: TypeAlias = "str"

ApprovalStatus: TypeAlias = "Literal[\"pending\", \"approved\", \"denied\", \"expired\", \"withdrawn\"]"

Asked = TypedDict("Asked", {
    "rule": "Label",
    "span": "list[int] | None",
    "subject": "str",
})

Attached = TypedDict("Attached", {
    "pin": "str",
    "servers": "list[str]",
    "sha256": "Digest",
})

AuditEntry = TypedDict("AuditEntry", {
    "action": "str",
    "at": "str",
    "author": "Author",
    "details": "dict[str, Any]",
    "id": "AuditId",
    "subject": "str",
})

AuditId: TypeAlias = "str"

Auth: TypeAlias = "Literal[\"none\", \"token\", \"oauth\", \"app\"]"

Author: TypeAlias = "str"

Authorize = TypedDict("Authorize", {
    "redirect_url": NotRequired["str | None"],
})

Backend: TypeAlias = "Literal[\"namespaces\", \"docker\", \"podman\", \"microvm\", \"kubernetes\"]"

Binding = TypedDict("Binding", {
    "connection_id": "ConnectionId",
    "format": "Format | None",
    "kind": "ConnectionKind",
    "member_id": "MemberId | None",
    "name": "str",
    "url": "str",
})

BlockedReason: TypeAlias = "Literal[\"needs_input\", \"approval\", \"tool_result\", \"budget\"]"

BodyFormat: TypeAlias = "Literal[\"webhook\", \"slack\"]"

Budget = TypedDict("Budget", {
    "alert_at": NotRequired["float | None"],
    "cap_micro_usd": "Micros",
    "hard": NotRequired["bool"],
    "max_task_micro_usd": "Micros",
    "max_tokens": NotRequired["int | None"],
    "max_tool_calls": NotRequired["int | None"],
    "max_wall_ms": NotRequired["int | None"],
    "period": "Period",
})

Bundle = TypedDict("Bundle", {
    "name": "str",
    "servers": "list[StdioServer]",
    "summary": NotRequired["str"],
})

CallId: TypeAlias = "str"

Callback = TypedDict("Callback", {
    "url": "Secret",
})

Cancel = TypedDict("Cancel", {
    "force": NotRequired["bool"],
})

Capability = TypedDict("Capability", {
    "author": "Author",
    "created_at": "str",
    "name": "str",
    "pin": "str",
    "servers": "list[StdioServer]",
    "sha256": "Digest",
    "summary": "str",
    "version": "int",
})

Ceilings = TypedDict("Ceilings", {
    "max_task_micro_usd": NotRequired["Micros | None"],
    "max_tokens": NotRequired["int | None"],
    "max_tool_calls": NotRequired["int | None"],
    "max_wall_ms": NotRequired["int | None"],
})

ChangedCall = TypedDict("ChangedCall", {
    "after": "Verdict",
    "before": "Verdict",
    "input": "dict[str, Any]",
    "rule": "Label | None",
    "task_id": "TaskId",
    "tool": "str",
    "tool_call_id": "CallId",
})

Channel: TypeAlias = "Literal[\"webhook\", \"slack\", \"github_comment\", \"github_check\"]"

Check = TypedDict("Check", {
    "autonomous": NotRequired["bool"],
    "input": "Any",
    "metadata": NotRequired["dict[str, Any]"],
    "tool": "str",
    "yaml": NotRequired["str | None"],
})

CheckCommand = TypedDict("CheckCommand", {
    "command": "str",
})

CheckResult = TypedDict("CheckResult", {
    "output": "str",
    "passed": "bool",
})

Checked = TypedDict("Checked", {
    "asks": "list[Asked]",
    "explanation": "str",
    "original_verdict": "Verdict",
    "reason": "Label",
    "rule": "Label | None",
    "verdict": "Verdict",
})

ClientTool = TypedDict("ClientTool", {
    "description": "str",
    "name": "str",
    "read_only": NotRequired["bool"],
    "schema": "dict[str, Any]",
    "timeout_ms": NotRequired["int"],
})

Clock = TypedDict("Clock", {
    "cron": "str",
    "tz": NotRequired["str"],
})

Code: TypeAlias = "Literal[\"invalid_input\", \"invalid_model\", \"window_unavailable\", \"unauthorized\", \"forbidden\", \"resource_not_found\", \"task_not_replyable\", \"duplicate_request\", \"conflict\", \"budget_exhausted\", \"insufficient_credits\", \"too_large\", \"rate_limited\", \"agent_runtime_unavailable\", \"internal\"]"

Connection = TypedDict("Connection", {
    "auth": "Auth",
    "authorization_url": "str | None",
    "created_at": "str",
    "created_by": "Author",
    "format": "Format | None",
    "id": "ConnectionId",
    "kind": "ConnectionKind",
    "member_id": "MemberId | None",
    "name": "str",
    "owner": "Owner",
    "revoked_by": "Author | None",
    "status": "Standing",
    "tools": "list[McpTool] | None",
    "tools_at": "str | None",
    "trust_hints": "bool",
    "url": "str",
    "username": "str | None",
})

ConnectionId: TypeAlias = "str"

ConnectionKind: TypeAlias = "Literal[\"mcp\", \"git\", \"registry\", \"github\"]"

Credential: TypeAlias = "Literal[\"token\", \"signing_secret\", \"ingress_secret\"]"

Decide = TypedDict("Decide", {
    "decision": "Decision",
    "note": NotRequired["str | None"],
})

Decision: TypeAlias = "Literal[\"once\", \"task\", \"deny\"]"

Deliverable = TypedDict("Deliverable", {
    "agent_id": "AgentId",
    "bytes": "int | None",
    "created_at": "str",
    "file_name": "str | None",
    "final": "bool",
    "harness_sha256": "Digest",
    "id": "DeliverableId",
    "kind": "DeliverableKind",
    "no_artifact_reason": "str | None",
    "sha256": "Digest | None",
    "task_id": "TaskId",
    "title": "str",
})

DeliverableId: TypeAlias = "str"

DeliverableKind: TypeAlias = "Literal[\"report\", \"doc\", \"code\", \"dataset\", \"image\", \"video\", \"pr\", \"deploy\", \"other\"]"

Delivered = TypedDict("Delivered", {
    "content": "str | None",
    "deliverable": "Deliverable",
    "download_url": "str | None",
})

Delivery = TypedDict("Delivery", {
    "agent_id": "AgentId",
    "attempts": "list[DeliveryAttempt]",
    "channel": "Channel",
    "created_at": "str",
    "event": "Occasion | None",
    "id": "DeliveryId",
    "next_attempt_at": "str | None",
    "receiver": "str",
    "status": "DeliveryStatus",
    "task_id": "TaskId",
    "trigger_id": "TriggerId | None",
})

DeliveryAttempt = TypedDict("DeliveryAttempt", {
    "at": "str",
    "duration_ms": "int",
    "error": "str | None",
    "status": "int | None",
})

DeliveryId: TypeAlias = "str"

DeliveryStatus: TypeAlias = "Literal[\"pending\", \"delivered\", \"failed\", \"cancelled\"]"

Dialect: TypeAlias = "Literal[\"anthropic\", \"openai-responses\", \"openai-chat\"]"

Digest: TypeAlias = "str"

Effect: TypeAlias = "Literal[\"read\", \"talk\", \"write\"]"

Entry0 = TypedDict("Entry0", {
    "parts": "list[Part]",
    "role": "Literal[\"user\"]",
})

Entry1 = TypedDict("Entry1", {
    "calls": "list[ToolCall]",
    "native": "Native | None",
    "text": "str",
    "role": "Literal[\"assistant\"]",
})

Entry2 = TypedDict("Entry2", {
    "is_error": "bool",
    "parts": "list[Part]",
    "provider_id": "str",
    "tool_call_id": "CallId",
    "role": "Literal[\"tool\"]",
})

Entry: TypeAlias = "Entry0 | Entry1 | Entry2"

Erasure = TypedDict("Erasure", {
    "built_on": "list[TaskId]",
    "erased": "list[TaskId]",
})

ErrorDetail = TypedDict("ErrorDetail", {
    "code": "Code",
    "details": NotRequired["dict[str, Any]"],
    "message": "str",
})

ErrorBody = TypedDict("ErrorBody", {
    "error": "ErrorDetail",
})

AgentEvent = TypedDict("AgentEvent", {
    "at": "str",
    "data": "dict[str, Any]",
    "kind": "str",
    "seq": "int | None",
    "task_id": "TaskId",
    "task_seq": "int | None",
})

EventPage = TypedDict("EventPage", {
    "earliest_seq": "int",
    "items": "list[AgentEvent]",
    "next_cursor": "str | None",
    "truncated": "bool",
})

Exposed = TypedDict("Exposed", {
    "aliases": "list[str]",
    "env": "dict[str, str]",
    "files": "dict[str, str]",
    "folders": "list[Exposure]",
    "path": "list[str]",
})

Exposure = TypedDict("Exposure", {
    "access": "Access",
    "at": "str",
    "hidden": NotRequired["list[str]"],
    "path": "str",
})

Attachment = TypedDict("Attachment", {
    "data": NotRequired["str | None"],
    "name": "str",
    "text": NotRequired["str | None"],
})

Fire = TypedDict("Fire", {
    "at": "str",
    "id": "FireId",
    "outcome": "FireOutcome",
    "reason": "str | None",
    "subject": "str",
    "task_id": "TaskId | None",
    "trigger_id": "TriggerId",
})

FireId: TypeAlias = "str"

FireOutcome: TypeAlias = "Literal[\"run\", \"collapsed\", \"skipped\", \"waiting\", \"failed\"]"

FireTimes = TypedDict("FireTimes", {
    "items": "list[str]",
})

Flag = TypedDict("Flag", {
    "effective": "Any",
    "reason": "str | None",
    "requested": "Any",
})

Fork = TypedDict("Fork", {
    "text": "str",
    "turn": NotRequired["int | None"],
})

Format: TypeAlias = "Literal[\"pypi\", \"npm\", \"cargo\"]"

GithubSecrets = TypedDict("GithubSecrets", {
    "app": NotRequired["App | None"],
    "webhook_secret": NotRequired["Secret | None"],
})

Grant = TypedDict("Grant", {
    "amount_micro_usd": "Micros",
})

GrantType: TypeAlias = "Literal[\"authorization_code\", \"client_credentials\"]"

Harness: TypeAlias = "KnownHarness | OwnHarness"

HeldBy: TypeAlias = "Literal[\"cgroup\", \"rlimit\", \"machine\", \"remit\"]"

HeldLimit = TypedDict("HeldLimit", {
    "amount": "int",
    "by": "HeldBy",
    "name": "str",
})

Identity = TypedDict("Identity", {
    "member_id": "MemberId | None",
    "name": "Author",
    "org": "str",
    "org_id": "OrgId",
    "role": "Role",
    "token_id": "TokenId",
})

Invoke = TypedDict("Invoke", {
    "context": NotRequired["dict[str, Any]"],
    "idempotency_key": NotRequired["str | None"],
})

Invoked = TypedDict("Invoked", {
    "agent_id": "AgentId",
    "blocked_reason": "BlockedReason | None",
    "cancel_requested_at": "str | None",
    "created_at": "str",
    "erased_at": "str | None",
    "error": "str | None",
    "finished_at": "str | None",
    "id": "TaskId",
    "metadata": "dict[str, Any]",
    "missed_fires": "int",
    "mode": "Mode",
    "parent_id": "TaskId | None",
    "pending_tool_calls": "list[PendingCall]",
    "personal_to": "MemberId | None",
    "question": "str | None",
    "result": "str | None",
    "result_json": NotRequired["Any"],
    "revision": "int",
    "source": "Source",
    "spent_micro_usd": "Micros",
    "status": "Status",
    "text": "str | None",
    "trigger_id": "TriggerId | None",
    "turns": "int",
    "wake_at": "str | None",
    "wakes": "int",
    "window": "Window",
    "fires": "list[Fire]",
})

Isolation = TypedDict("Isolation", {
    "backend": "Backend",
    "landlock": "bool",
    "limits": "list[HeldLimit]",
    "overlays": "bool",
    "runtime": "str | None",
})

KnownHarness: TypeAlias = "Literal[\"builtin\", \"claude-code\", \"codex\"]"

Label: TypeAlias = "str"

LeftOut = TypedDict("LeftOut", {
    "path": "str",
    "reason": "Omission",
})

Limits = TypedDict("Limits", {
    "deferredMaxMs": NotRequired["int"],
    "maxDepth": NotRequired["int"],
    "maxPollAttempts": NotRequired["int"],
    "maxSubrequestsPerSlice": NotRequired["int"],
    "maxToolCallsPerTurn": NotRequired["int"],
    "maxTurnsPerSlice": NotRequired["int"],
    "maxTurnsPerTask": NotRequired["int"],
    "sliceWallMs": NotRequired["int"],
    "taskWallMs": NotRequired["int"],
    "toolTimeoutMs": NotRequired["int"],
    "turnWallMs": NotRequired["int"],
})

McpTool = TypedDict("McpTool", {
    "description": "str",
    "name": "str",
    "read_only_hint": "bool",
    "schema": "dict[str, Any]",
})

Member = TypedDict("Member", {
    "created_at": "str",
    "email": "str | None",
    "id": "MemberId",
    "name": "str",
    "role": "Role",
    "token": "str | None",
})

MemberChange = TypedDict("MemberChange", {
    "role": "Role",
})

MemberId: TypeAlias = "str"

Memory: TypeAlias = "Literal[\"shared\", \"fresh\"]"

Message = TypedDict("Message", {
    "files": NotRequired["list[Attachment]"],
    "text": "str",
})

Micros: TypeAlias = "int"

Mode: TypeAlias = "Literal[\"act\", \"ask\"]"

ModelInfo = TypedDict("ModelInfo", {
    "context": "int",
    "default": "bool",
    "dialect": "Dialect",
    "id": "str",
    "images": "bool",
    "key_env": "str | None",
    "key_set": "bool",
    "max_output": "int",
    "pdfs": "bool",
    "prices": "list[PriceInfo]",
    "prices_as_of": "str | None",
    "prices_since": "str | None",
    "windows": "list[Window]",
})

ModelSpec = TypedDict("ModelSpec", {
    "context": "int",
    "dialect": "Dialect",
    "images": "bool",
    "max_output": "int",
    "pdfs": "bool",
    "prices": "list[Tier]",
    "regional_rate": "int",
    "request": "dict[str, Any]",
    "slug": "str",
    "window_rate": "int",
})

NamedWorkspace = TypedDict("NamedWorkspace", {
    "created_at": "str",
    "held_by": "TaskId | None",
    "id": "WorkspaceId",
    "name": "str",
    "source": "WorkspaceSpec",
})

Native = TypedDict("Native", {
    "dialect": "Dialect",
    "json": "str",
})

NewConnection = TypedDict("NewConnection", {
    "app": NotRequired["App | None"],
    "format": NotRequired["Format | None"],
    "kind": "ConnectionKind",
    "name": "str",
    "oauth": NotRequired["OauthSettings | None"],
    "owner": NotRequired["Owner"],
    "token": NotRequired["Secret | None"],
    "trust_hints": NotRequired["bool"],
    "url": NotRequired["str | None"],
    "username": NotRequired["str | None"],
    "webhook_secret": NotRequired["Secret | None"],
})

NewCredential = TypedDict("NewCredential", {
    "token": "Secret",
})

NewMember = TypedDict("NewMember", {
    "email": NotRequired["str | None"],
    "name": "str",
    "role": NotRequired["Role | None"],
})

NewOrg = TypedDict("NewOrg", {
    "name": "str",
})

NewPolicy = TypedDict("NewPolicy", {
    "base_version": NotRequired["int | None"],
    "name": "str",
    "summary": NotRequired["str"],
    "yaml": "str",
})

NewStop = TypedDict("NewStop", {
    "reason": NotRequired["str | None"],
})

NewTask = TypedDict("NewTask", {
    "autonomous": NotRequired["bool"],
    "budget": NotRequired["Ceilings"],
    "continues": NotRequired["TaskId | None"],
    "files": NotRequired["list[Attachment]"],
    "idempotency_key": NotRequired["str | None"],
    "memory_key": NotRequired["str | None"],
    "metadata": NotRequired["dict[str, Any]"],
    "mode": NotRequired["Mode"],
    "output_schema": NotRequired["dict[str, Any] | None"],
    "text": "str",
    "window": NotRequired["Window | None"],
    "workspace": NotRequired["Workspace | None"],
})

NewToken = TypedDict("NewToken", {
    "expires_at": NotRequired["str | None"],
    "kind": NotRequired["TokenKind | None"],
    "name": "str",
    "role": NotRequired["Role | None"],
})

NewWorkspace = TypedDict("NewWorkspace", {
    "name": "str",
    "source": NotRequired["Workspace"],
})

OauthSettings = TypedDict("OauthSettings", {
    "client_id": NotRequired["str | None"],
    "client_secret": NotRequired["Secret | None"],
    "grant_type": NotRequired["GrantType"],
    "redirect_url": NotRequired["str | None"],
    "scopes": NotRequired["list[str]"],
})

Occasion: TypeAlias = "Literal[\"task_ended\", \"approval_requested\", \"question_asked\", \"budget_alert\", \"braked\"]"

Omission: TypeAlias = "Literal[\"ignored\", \"special_file\", \"data_folder\", \"nested_git\", \"unreadable\", \"too_deep\", \"too_large\"]"

OneOrMore: TypeAlias = "Receiver | list[Receiver]"

Org = TypedDict("Org", {
    "created_at": "str",
    "credit_micro_usd": "Micros | None",
    "id": "OrgId",
    "limits": "OrgLimits",
    "name": "str",
    "token": "str | None",
    "tools": "dict[str, bool]",
})

OrgId: TypeAlias = "str"

OrgLimits = TypedDict("OrgLimits", {
    "max_agents": "int",
    "max_members": "int",
    "max_open_tasks": "int",
    "requests_per_minute": "int",
})

OrgLimitsChange = TypedDict("OrgLimitsChange", {
    "max_agents": NotRequired["int | None"],
    "max_members": NotRequired["int | None"],
    "max_open_tasks": NotRequired["int | None"],
    "requests_per_minute": NotRequired["int | None"],
})

Output = TypedDict("Output", {
    "is_error": "bool",
    "parts": "list[Part]",
})

Overlap: TypeAlias = "Literal[\"allow\", \"skip\", \"replace\", \"collapse\"]"

OwnHarness = TypedDict("OwnHarness", {
    "command": "list[str]",
    "tools": NotRequired["list[str]"],
})

Owner: TypeAlias = "Literal[\"organization\", \"user\"]"

Part0 = TypedDict("Part0", {
    "text": "str",
    "type": "Literal[\"text\"]",
})

Part1 = TypedDict("Part1", {
    "data": "str",
    "media_type": "str",
    "name": "str",
    "type": "Literal[\"media\"]",
})

Part: TypeAlias = "Part0 | Part1"

PendingCall = TypedDict("PendingCall", {
    "expires_at": "str | None",
    "input": "dict[str, Any]",
    "task_id": "TaskId",
    "tool": "str",
    "tool_call_id": "CallId",
})

Period: TypeAlias = "Literal[\"total\", \"day\", \"week\", \"month\", \"year\"]"

PolicySnapshot = TypedDict("PolicySnapshot", {
    "name": "str",
    "version": "int",
    "yaml": "str",
})

PolicyVersion = TypedDict("PolicyVersion", {
    "author": "Author",
    "created_at": "str | None",
    "name": "str",
    "summary": "str",
    "version": "int",
    "yaml": "str",
})

PostedResult = TypedDict("PostedResult", {
    "is_error": NotRequired["bool"],
    "output": "Any",
    "tool_call_id": "CallId",
})

Preview = TypedDict("Preview", {
    "after": NotRequired["str | None"],
    "count": NotRequired["int | None"],
    "cron": "str",
    "tz": NotRequired["str"],
})

PriceInfo = TypedDict("PriceInfo", {
    "above": "int",
    "cache_read": "str",
    "cache_write": "str",
    "cache_write_long": "str",
    "input": "str",
    "output": "str",
})

PullAction: TypeAlias = "Literal[\"opened\", \"reopened\", \"synchronize\", \"ready_for_review\", \"review_requested\", \"labeled\", \"edited\", \"closed\"]"

PullRequests = TypedDict("PullRequests", {
    "actions": NotRequired["list[PullAction]"],
    "check": NotRequired["bool"],
    "comment": NotRequired["bool"],
    "connection": "str",
    "drafts": NotRequired["bool"],
    "forks": NotRequired["bool"],
    "repositories": "list[str]",
})

Rates: TypeAlias = "dict[str, Micros]"

Receipt = TypedDict("Receipt", {
    "chain": "list[Digest]",
    "events": "list[dict[str, Any]]",
    "format": "str",
    "public_key": "str",
    "signature": "str",
    "spec": "dict[str, Any]",
})

ReceiptKey = TypedDict("ReceiptKey", {
    "public_key": "str",
})

Received = TypedDict("Received", {
    "fires": "list[Fire]",
})

Receiver = TypedDict("Receiver", {
    "events": NotRequired["list[Occasion]"],
    "format": NotRequired["BodyFormat"],
    "url": "str",
})

Receivers: TypeAlias = "OneOrMore | None"

Replay = TypedDict("Replay", {
    "after": NotRequired["str | None"],
    "limit": NotRequired["int | None"],
    "yaml": "str",
})

Replayed = TypedDict("Replayed", {
    "calls_judged": "int",
    "items": "list[ChangedCall]",
    "next_cursor": "str | None",
    "tasks_skipped": "int",
})

Reply = TypedDict("Reply", {
    "calls": "list[ToolCall]",
    "native": "Native | None",
    "text": "str",
})

Repository = TypedDict("Repository", {
    "connection": NotRequired["str | None"],
    "ref": NotRequired["str | None"],
    "url": "str",
})

Requirement = TypedDict("Requirement", {
    "name": "str",
    "owner": NotRequired["Owner"],
    "tools": NotRequired["list[str] | None"],
})

Rescue = TypedDict("Rescue", {
    "member": "str",
})

Revert = TypedDict("Revert", {
    "base_version": NotRequired["int | None"],
    "summary": NotRequired["str | None"],
    "version": "int",
})

Revision = TypedDict("Revision", {
    "budget": "Budget",
    "capabilities": NotRequired["list[str]"],
    "client_tools": NotRequired["list[ClientTool]"],
    "completion_window": NotRequired["Window"],
    "concurrency": NotRequired["int"],
    "connections": NotRequired["list[Requirement]"],
    "delegate_models": NotRequired["list[str]"],
    "deliver_to": NotRequired["Receivers"],
    "harness": NotRequired["Harness"],
    "instructions": NotRequired["str"],
    "limits": NotRequired["Limits"],
    "memory": NotRequired["Memory"],
    "model": "str",
    "name": "str",
    "policy": NotRequired["str"],
    "schedule": NotRequired["list[Schedule]"],
    "send_to": NotRequired["list[str]"],
    "tools": NotRequired["ToolFlags"],
    "workspace": NotRequired["Workspace"],
    "author": "Author",
    "created_at": "str",
    "revision": "int",
})

Role: TypeAlias = "Literal[\"owner\", \"admin\", \"member\", \"approver\", \"viewer\"]"

Rotate = TypedDict("Rotate", {
    "credential": NotRequired["Credential"],
    "value": NotRequired["Secret | None"],
})

Rotated = TypedDict("Rotated", {
    "key_sha256": "str",
})

RunSpec = TypedDict("RunSpec", {
    "agent_id": "AgentId",
    "autonomous": "bool",
    "budget": "Ceilings",
    "capabilities": NotRequired["list[Attached]"],
    "connections": "list[Binding]",
    "continues": "TaskId | None",
    "created_at": "str",
    "delegate_models": "list[ModelSpec]",
    "depth": "int",
    "forked_at": "int | None",
    "harness": "Harness",
    "instructions": "str",
    "invoked_by": "Author",
    "isolation": "Isolation | None",
    "limits": "Limits",
    "metadata": "dict[str, Any]",
    "mode": "Mode",
    "model": "ModelSpec",
    "output_schema": "dict[str, Any] | None",
    "parent_id": "TaskId | None",
    "personal_to": "MemberId | None",
    "policy": "PolicySnapshot",
    "rates": "Rates",
    "revision": "int",
    "send_to": "list[str]",
    "source": "Source",
    "strategy": "Strategy",
    "system": "str",
    "task_id": "TaskId",
    "text_digest": "Digest",
    "tools": "list[Tool]",
    "trust": "Trust",
    "window": "Window",
    "workspace": "WorkspaceSpec",
})

Runner: TypeAlias = "Literal[\"sandbox\", \"bundle\", \"browser\", \"user\", \"harness\", \"child\", \"client\", \"storage\", \"deliver\", \"handoff\", \"connection\", \"search\", \"pull_request\"]"

Schedule = TypedDict("Schedule", {
    "cron": "str",
    "enabled": NotRequired["bool"],
    "text": "str",
    "tz": NotRequired["str"],
    "window": NotRequired["Window | None"],
})

Secret: TypeAlias = "str"

Shown = TypedDict("Shown", {
    "ingress_secret": "str | None",
    "signing_secret": "str | None",
    "token": "str | None",
})

Source: TypeAlias = "Literal[\"api\", \"schedule\", \"webhook\", \"agent\", \"self\"]"

Spend = TypedDict("Spend", {
    "billed_credits": "str",
    "by": "str",
    "groups": "list[SpendGroup]",
    "next_cursor": "str | None",
    "spent_credits": "str",
    "spent_micro_usd": "str",
})

SpendGroup = TypedDict("SpendGroup", {
    "calls": "int",
    "key": "str",
    "rate_configured": "bool | None",
    "source": "str",
    "spent_credits": "str",
    "spent_micro_usd": "str",
    "unit": "str | None",
    "units": "int | None",
})

Standing: TypeAlias = "Literal[\"active\", \"needs_authorization\", \"revoked\"]"

Status: TypeAlias = "Literal[\"queued\", \"running\", \"waiting\", \"braked\", \"done\", \"failed\", \"cancelled\", \"budget_exceeded\"]"

StdioServer = TypedDict("StdioServer", {
    "command": "list[str]",
    "env": NotRequired["dict[str, str]"],
    "files": NotRequired["list[Attachment]"],
    "image": NotRequired["str | None"],
    "name": "str",
    "tools": NotRequired["list[McpTool] | None"],
    "trust_hints": NotRequired["bool"],
})

Stop = TypedDict("Stop", {
    "reason": "str | None",
    "since": "str",
})

StoredFile = TypedDict("StoredFile", {
    "bytes": "int",
    "key": "str",
    "sha256": "Digest",
    "stored_at": "str",
    "task_id": "TaskId",
    "tool_call_id": "CallId",
})

Strategy = TypedDict("Strategy", {
    "batch_hint": "int",
    "fan_out": "int",
    "live_subagents": "int",
    "window": "Window",
})

Switch = TypedDict("Switch", {
    "reason": "str | None",
    "since": NotRequired["str"],
    "stopped": "bool",
})

Task = TypedDict("Task", {
    "agent_id": "AgentId",
    "blocked_reason": "BlockedReason | None",
    "cancel_requested_at": "str | None",
    "created_at": "str",
    "erased_at": "str | None",
    "error": "str | None",
    "finished_at": "str | None",
    "id": "TaskId",
    "metadata": "dict[str, Any]",
    "missed_fires": "int",
    "mode": "Mode",
    "parent_id": "TaskId | None",
    "pending_tool_calls": "list[PendingCall]",
    "personal_to": "MemberId | None",
    "question": "str | None",
    "result": "str | None",
    "result_json": NotRequired["Any"],
    "revision": "int",
    "source": "Source",
    "spent_micro_usd": "Micros",
    "status": "Status",
    "text": "str | None",
    "trigger_id": "TriggerId | None",
    "turns": "int",
    "wake_at": "str | None",
    "wakes": "int",
    "window": "Window",
})

TaskId: TypeAlias = "str"

Tier = TypedDict("Tier", {
    "above": "int",
    "cache_read": "Micros",
    "cache_write": "Micros",
    "cache_write_long": "Micros",
    "input": "Micros",
    "output": "Micros",
})

Token = TypedDict("Token", {
    "created_at": "str",
    "created_by": "Author",
    "expires_at": "str | None",
    "id": "TokenId",
    "kind": "TokenKind",
    "member_id": "MemberId | None",
    "name": "str",
    "revoked_at": "str | None",
    "role": "Role",
    "token": "str | None",
})

TokenId: TypeAlias = "str"

TokenKind: TypeAlias = "Literal[\"personal\", \"service\"]"

Tool = TypedDict("Tool", {
    "alias": "str | None",
    "description": "str",
    "effect": "Effect",
    "name": "str",
    "runner": "Runner",
    "schema": "dict[str, Any]",
    "timeout_ms": "int | None",
})

ToolCall = TypedDict("ToolCall", {
    "arguments": "str",
    "id": "CallId | None",
    "name": "str",
    "provider_id": "str",
})

ToolFlags = TypedDict("ToolFlags", {
    "browser": NotRequired["bool"],
    "connections": NotRequired["bool"],
    "delegation": NotRequired["bool"],
    "sandbox": NotRequired["str"],
    "storage": NotRequired["bool"],
    "web_search": NotRequired["bool"],
})

ToolResult = TypedDict("ToolResult", {
    "is_error": "bool",
    "parts": "list[Part]",
    "provider_id": "str",
    "tool_call_id": "CallId",
})

ToolResults = TypedDict("ToolResults", {
    "results": "list[PostedResult]",
})

TranscriptEntry0 = TypedDict("TranscriptEntry0", {
    "parts": "list[Part]",
    "role": "Literal[\"user\"]",
    "position": "int",
})

TranscriptEntry1 = TypedDict("TranscriptEntry1", {
    "calls": "list[ToolCall]",
    "native": "Native | None",
    "text": "str",
    "role": "Literal[\"assistant\"]",
    "position": "int",
})

TranscriptEntry2 = TypedDict("TranscriptEntry2", {
    "is_error": "bool",
    "parts": "list[Part]",
    "provider_id": "str",
    "tool_call_id": "CallId",
    "role": "Literal[\"tool\"]",
    "position": "int",
})

TranscriptEntry: TypeAlias = "TranscriptEntry0 | TranscriptEntry1 | TranscriptEntry2"

Trigger = TypedDict("Trigger", {
    "agent": "str",
    "autonomous": NotRequired["bool"],
    "budget": NotRequired["Ceilings"],
    "deliver_to": NotRequired["Receivers"],
    "enabled": NotRequired["bool"],
    "github": "PullRequests | None",
    "memory_key": "str | None",
    "metadata": NotRequired["dict[str, Any]"],
    "mode": NotRequired["Mode"],
    "name": "str",
    "overlap": "Overlap | None",
    "repositories": NotRequired["list[Repository]"],
    "revision": "int | None",
    "schedule": "Clock | None",
    "text": "str",
    "window": "Window | None",
    "workspace": "Workspace | None",
    "ingress_secret": "str | None",
    "signing_secret": "str | None",
    "token": "str | None",
    "agent_id": "AgentId",
    "created_at": "str",
    "deleted_at": "str | None",
    "from_agent": "bool",
    "id": "TriggerId",
    "next_fire_at": "str | None",
})

TriggerConfig = TypedDict("TriggerConfig", {
    "agent": "str",
    "autonomous": NotRequired["bool"],
    "budget": NotRequired["Ceilings"],
    "deliver_to": NotRequired["Receivers"],
    "enabled": NotRequired["bool"],
    "github": NotRequired["PullRequests | None"],
    "memory_key": NotRequired["str | None"],
    "metadata": NotRequired["dict[str, Any]"],
    "mode": NotRequired["Mode"],
    "name": "str",
    "overlap": NotRequired["Overlap | None"],
    "repositories": NotRequired["list[Repository]"],
    "revision": NotRequired["int | None"],
    "schedule": NotRequired["Clock | None"],
    "text": "str",
    "window": NotRequired["Window | None"],
    "workspace": NotRequired["Workspace | None"],
})

TriggerId: TypeAlias = "str"

Trust: TypeAlias = "Literal[\"full\", \"read_only\"]"

Upload = TypedDict("Upload", {
    "id": "Digest",
})

Verdict: TypeAlias = "Literal[\"allow\", \"approve\", \"deny\"]"

Window: TypeAlias = "Literal[\"asap\", \"standard\", \"flex\"]"

Workspace = TypedDict("Workspace", {
    "connection": NotRequired["str | None"],
    "env": NotRequired["dict[str, str]"],
    "image": NotRequired["str | None"],
    "include": NotRequired["list[str]"],
    "kind": "WorkspaceKind",
    "path": NotRequired["str | None"],
    "ref": NotRequired["str | None"],
    "setup": NotRequired["str | None"],
    "upload": NotRequired["Digest | None"],
    "url": NotRequired["str | None"],
})

WorkspaceId: TypeAlias = "str"

WorkspaceKind: TypeAlias = "Literal[\"scratch\", \"local_copy\", \"git_repository\", \"upload\"]"

WorkspaceSpec = TypedDict("WorkspaceSpec", {
    "connection": "str | None",
    "env": NotRequired["dict[str, str]"],
    "image": "str | None",
    "include": NotRequired["list[str]"],
    "kind": "WorkspaceKind",
    "path": "str | None",
    "ref": "str | None",
    "setup": "str | None",
    "upload": "Digest | None",
    "url": "str | None",
    "commit": "str | None",
    "content": "Digest | None",
    "exposed": NotRequired["Exposed"],
    "files": NotRequired["int"],
    "left_out": NotRequired["list[LeftOut]"],
    "left_out_count": NotRequired["int"],
    "name": "str | None",
    "snapshot": "Digest | None",
})
