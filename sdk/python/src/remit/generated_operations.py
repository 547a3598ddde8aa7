"""Generated from the OpenAPI document by scripts/generate_sdks.py. Do not edit."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Unpack, cast

from . import generated_types as types
from .request import Request
from .transport import AsyncListing, AsyncTransport, Listing, Transport


class Operations(Transport):
    """One method for each route."""

    def add_member(self, /, **body: Unpack[types.NewMember]) -> types.Member:
        """Add a member."""
        return cast("types.Member", self._json(Request("POST", "/v1/members", [], body=body)))

    def authorize_connection(self, connection: str, /, **body: Unpack[types.Authorize]) -> types.Connection:
        """Start an OAuth authorization."""
        return cast("types.Connection", self._json(Request("POST", "/v1/connections/{}/authorize", [connection], body=body)))

    def cancel_task(self, task: str, /, **body: Unpack[types.Cancel]) -> types.Task:
        """Cancel a task and its children."""
        return cast("types.Task", self._json(Request("POST", "/v1/tasks/{}/cancel", [task], body=body)))

    def change_member(self, member: str, /, **body: Unpack[types.MemberChange]) -> types.Member:
        """Change a member's role."""
        return cast("types.Member", self._json(Request("PATCH", "/v1/members/{}", [member], body=body)))

    def check_policy(self, name: str, /, **body: Unpack[types.Check]) -> types.Checked:
        """Explain the verdict on one call."""
        return cast("types.Checked", self._json(Request("POST", "/v1/policies/{}/check", [name], body=body)))

    def check_task(self, task: str, /, **body: Unpack[types.CheckCommand]) -> types.CheckResult:
        """Run a command on a copy of an ended task's files."""
        return cast("types.CheckResult", self._json(Request("POST", "/v1/tasks/{}/check", [task], body=body)))

    def create_agent(self, /, **body: Unpack[types.AgentConfig]) -> types.Agent:
        """Create an agent."""
        return cast("types.Agent", self._json(Request("POST", "/v1/agents", [], body=body)))

    def create_connection(self, /, **body: Unpack[types.NewConnection]) -> types.Connection:
        """Create a connection."""
        return cast("types.Connection", self._json(Request("POST", "/v1/connections", [], body=body)))

    def create_org(self, /, **body: Unpack[types.NewOrg]) -> types.Org:
        """Create an organisation."""
        return cast("types.Org", self._json(Request("POST", "/v1/admin/orgs", [], body=body)))

    def create_token(self, /, **body: Unpack[types.NewToken]) -> types.Token:
        """Make a personal or a service token."""
        return cast("types.Token", self._json(Request("POST", "/v1/tokens", [], body=body)))

    def create_trigger(self, /, **body: Unpack[types.TriggerConfig]) -> types.Trigger:
        """Create a trigger."""
        return cast("types.Trigger", self._json(Request("POST", "/v1/triggers", [], body=body)))

    def create_upload(self, content: bytes, /) -> types.Upload:
        """Upload a folder as a gzipped tar archive."""
        return cast("types.Upload", self._json(Request("POST", "/v1/uploads", [], content=content, media="application/gzip")))

    def create_workspace(self, /, **body: Unpack[types.NewWorkspace]) -> types.NamedWorkspace:
        """Create a named workspace."""
        return cast("types.NamedWorkspace", self._json(Request("POST", "/v1/workspaces", [], body=body)))

    def decide_approval(self, approval: str, /, **body: Unpack[types.Decide]) -> types.Approval:
        """Decide an approval."""
        return cast("types.Approval", self._json(Request("POST", "/v1/approvals/{}/decision", [approval], body=body)))

    def delete_agent(self, agent: str, /) -> types.Agent:
        """Stop an agent's work, and keep its record."""
        return cast("types.Agent", self._json(Request("DELETE", "/v1/agents/{}", [agent])))

    def delete_stored_file(self, agent: str, /, *, key: str, memory_key: str | None = None) -> types.StoredFile:
        """Delete a stored file."""
        return cast("types.StoredFile", self._json(Request("DELETE", "/v1/agents/{}/storage/file", [agent], query={"key": key, "memory_key": memory_key})))

    def delete_trigger(self, trigger: str, /) -> types.Trigger:
        """Delete a trigger, and keep its record."""
        return cast("types.Trigger", self._json(Request("DELETE", "/v1/triggers/{}", [trigger])))

    def delete_workspace(self, workspace: str, /) -> types.NamedWorkspace:
        """Delete a named workspace that no task holds."""
        return cast("types.NamedWorkspace", self._json(Request("DELETE", "/v1/workspaces/{}", [workspace])))

    def download(self, deliverable: str, /, *, expires: int | None = None, signature: str | None = None) -> bytes:
        """Download an artifact, by a link that a read has minted."""
        return self._bytes(Request("GET", "/v1/downloads/{}", [deliverable], query={"expires": expires, "signature": signature}, anonymous=True))

    def erase_memory(self, agent: str, /, *, key: str | None = None) -> types.Erasure:
        """Empty one of an agent's memories."""
        return cast("types.Erasure", self._json(Request("DELETE", "/v1/agents/{}/memory", [agent], query={"key": key})))

    def erase_task(self, task: str, /) -> types.Erasure:
        """Erase an ended task's content."""
        return cast("types.Erasure", self._json(Request("DELETE", "/v1/tasks/{}/content", [task])))

    def finish_authorization(self, connection: str, /, **body: Unpack[types.Callback]) -> types.Connection:
        """Finish an OAuth authorization."""
        return cast("types.Connection", self._json(Request("POST", "/v1/connections/{}/callback", [connection], body=body)))

    def fork_task(self, task: str, /, *, idempotency_key: str | None = None, **body: Unpack[types.Fork]) -> types.Task:
        """Start a new task with the transcript and files of one turn."""
        return cast("types.Task", self._json(Request("POST", "/v1/tasks/{}/fork", [task], key=idempotency_key, body=body)))

    def get_agent(self, agent: str, /) -> types.Agent:
        """Read an agent, by id or name."""
        return cast("types.Agent", self._json(Request("GET", "/v1/agents/{}", [agent])))

    def get_agent_spend(self, agent: str, /, *, limit: int | None = None, after: str | None = None, by: str | None = None, from_: str | None = None, to: str | None = None) -> types.Spend:
        """Report an agent's spend."""
        return cast("types.Spend", self._json(Request("GET", "/v1/agents/{}/spend", [agent], query={"limit": limit, "after": after, "by": by, "from": from_, "to": to})))

    def get_agent_spend_csv(self, agent: str, /, *, by: str | None = None, from_: str | None = None, to: str | None = None) -> bytes:
        """Report an agent's spend, as CSV."""
        return self._bytes(Request("GET", "/v1/agents/{}/spend", [agent], query={"by": by, "from": from_, "to": to}, headers={"Accept": "text/csv"}))

    def get_approval(self, approval: str, /) -> types.Approval:
        """Read an approval."""
        return cast("types.Approval", self._json(Request("GET", "/v1/approvals/{}", [approval])))

    def get_capability(self, capability: str, /) -> types.Capability:
        """Read a bundle, by `name@version` or the latest by name."""
        return cast("types.Capability", self._json(Request("GET", "/v1/capabilities/{}", [capability])))

    def get_connection(self, connection: str, /) -> types.Connection:
        """Read a connection and its snapshot of tools."""
        return cast("types.Connection", self._json(Request("GET", "/v1/connections/{}", [connection])))

    def get_deliverable(self, deliverable: str, /) -> types.Delivered:
        """Read a deliverable, with a fresh download link."""
        return cast("types.Delivered", self._json(Request("GET", "/v1/deliverables/{}", [deliverable])))

    def get_delivery(self, delivery: str, /) -> types.Delivery:
        """Read a delivery."""
        return cast("types.Delivery", self._json(Request("GET", "/v1/deliveries/{}", [delivery])))

    def get_diff(self, task: str, /, *, since: types.TaskId | None = None) -> bytes:
        """Read the changes, as a patch that `git apply` takes."""
        return self._bytes(Request("GET", "/v1/tasks/{}/diff", [task], query={"since": since}))

    def get_identity(self, /) -> types.Identity:
        """Whom this token speaks for."""
        return cast("types.Identity", self._json(Request("GET", "/v1/me", [])))

    def get_member(self, member: str, /) -> types.Member:
        """Read a member."""
        return cast("types.Member", self._json(Request("GET", "/v1/members/{}", [member])))

    def get_metrics(self, /) -> bytes:
        """This process's metrics, for Prometheus."""
        return self._bytes(Request("GET", "/v1/admin/metrics", []))

    def get_org(self, org: str, /) -> types.Org:
        """Read an organisation."""
        return cast("types.Org", self._json(Request("GET", "/v1/admin/orgs/{}", [org])))

    def get_policy(self, name: str, /, *, version: int | None = None) -> types.PolicyVersion:
        """Read a policy."""
        return cast("types.PolicyVersion", self._json(Request("GET", "/v1/policies/{}", [name], query={"version": version})))

    def get_receipt(self, task: str, /) -> types.Receipt:
        """Export a signed receipt."""
        return cast("types.Receipt", self._json(Request("GET", "/v1/tasks/{}/receipt", [task])))

    def get_receipt_key(self, /) -> types.ReceiptKey:
        """Read the key that verifies receipts."""
        return cast("types.ReceiptKey", self._json(Request("GET", "/v1/receipt-key", [])))

    def get_spec(self, task: str, /) -> types.RunSpec:
        """Read the frozen spec."""
        return cast("types.RunSpec", self._json(Request("GET", "/v1/tasks/{}/spec", [task])))

    def get_spend(self, /, *, limit: int | None = None, after: str | None = None, by: str | None = None, from_: str | None = None, to: str | None = None) -> types.Spend:
        """Report the organisation's spend."""
        return cast("types.Spend", self._json(Request("GET", "/v1/spend", [], query={"limit": limit, "after": after, "by": by, "from": from_, "to": to})))

    def get_spend_csv(self, /, *, by: str | None = None, from_: str | None = None, to: str | None = None) -> bytes:
        """Report the organisation's spend, as CSV."""
        return self._bytes(Request("GET", "/v1/spend", [], query={"by": by, "from": from_, "to": to}, headers={"Accept": "text/csv"}))

    def get_stop(self, /) -> types.Switch:
        """Whether everything is stopped."""
        return cast("types.Switch", self._json(Request("GET", "/v1/admin/stop", [])))

    def get_stored_file(self, agent: str, /, *, key: str, memory_key: str | None = None) -> bytes:
        """Download a stored file."""
        return self._bytes(Request("GET", "/v1/agents/{}/storage/file", [agent], query={"key": key, "memory_key": memory_key}))

    def get_task(self, task: str, /) -> types.Task:
        """Read a task."""
        return cast("types.Task", self._json(Request("GET", "/v1/tasks/{}", [task])))

    def get_transcript(self, task: str, /, *, limit: int | None = None, after: str | None = None) -> Listing[types.TranscriptEntry]:
        """Read what was said."""
        return self._list(Request("GET", "/v1/tasks/{}/transcript", [task], query={"limit": limit, "after": after}))

    def get_trigger(self, trigger: str, /) -> types.Trigger:
        """Read a trigger, by id or name."""
        return cast("types.Trigger", self._json(Request("GET", "/v1/triggers/{}", [trigger])))

    def get_workspace(self, workspace: str, /) -> types.NamedWorkspace:
        """Read a named workspace."""
        return cast("types.NamedWorkspace", self._json(Request("GET", "/v1/workspaces/{}", [workspace])))

    def grant_credit(self, org: str, /, *, idempotency_key: str | None = None, **body: Unpack[types.Grant]) -> types.Org:
        """Grant credit."""
        return cast("types.Org", self._json(Request("POST", "/v1/admin/orgs/{}/credit", [org], key=idempotency_key, body=body)))

    def grant_tools(self, org: str, /, **body: Any) -> types.Org:
        """Grant or withhold tools."""
        return cast("types.Org", self._json(Request("PATCH", "/v1/admin/orgs/{}/tools", [org], body=body)))

    def healthz(self, /) -> bytes:
        """Whether the process is up."""
        return self._bytes(Request("GET", "/healthz", [], anonymous=True))

    def invoke_trigger(self, trigger: str, /, **body: Unpack[types.Invoke]) -> types.Invoked:
        """Invoke a trigger."""
        return cast("types.Invoked", self._json(Request("POST", "/v1/triggers/{}/invoke", [trigger], body=body)))

    def list_agent_events(self, agent: str, /, *, limit: int | None = None, after: int | str | None = None) -> Listing[types.AgentEvent]:
        """Read or watch an agent's log, by `seq`."""
        return self._list(Request("GET", "/v1/agents/{}/events", [agent], query={"limit": limit, "after": after}))

    def list_agent_tasks(self, agent: str, /, *, limit: int | None = None, after: str | None = None, status: types.Status | None = None, parent_id: types.TaskId | None = None, metadata: dict[str, str] | None = None) -> Listing[types.Task]:
        """List an agent's tasks, newest first."""
        return self._list(Request("GET", "/v1/agents/{}/tasks", [agent], query={"limit": limit, "after": after, "status": status, "parent_id": parent_id, "metadata": metadata}))

    def list_agents(self, /, *, limit: int | None = None, after: str | None = None, status: types.AgentStatus | None = None) -> Listing[types.Agent]:
        """List agents, newest first."""
        return self._list(Request("GET", "/v1/agents", [], query={"limit": limit, "after": after, "status": status}))

    def list_approvals(self, /, *, limit: int | None = None, after: str | None = None, status: types.ApprovalStatus | None = None, agent_id: types.AgentId | None = None, task_id: types.TaskId | None = None) -> Listing[types.Approval]:
        """List approvals, newest first."""
        return self._list(Request("GET", "/v1/approvals", [], query={"limit": limit, "after": after, "status": status, "agent_id": agent_id, "task_id": task_id}))

    def list_audit(self, /, *, limit: int | None = None, after: str | None = None) -> Listing[types.AuditEntry]:
        """List changes to policies, members, tokens and connections, newest first."""
        return self._list(Request("GET", "/v1/audit", [], query={"limit": limit, "after": after}))

    def list_capabilities(self, /, *, limit: int | None = None, after: str | None = None) -> Listing[types.Capability]:
        """List the latest version of each bundle."""
        return self._list(Request("GET", "/v1/capabilities", [], query={"limit": limit, "after": after}))

    def list_capability_versions(self, capability: str, /, *, limit: int | None = None, after: str | None = None) -> Listing[types.Capability]:
        """List a bundle's versions."""
        return self._list(Request("GET", "/v1/capabilities/{}/versions", [capability], query={"limit": limit, "after": after}))

    def list_connections(self, /, *, limit: int | None = None, after: str | None = None) -> Listing[types.Connection]:
        """List connections, newest first."""
        return self._list(Request("GET", "/v1/connections", [], query={"limit": limit, "after": after}))

    def list_deliverables(self, agent: str, /, *, limit: int | None = None, after: str | None = None, task_id: types.TaskId | None = None) -> Listing[types.Deliverable]:
        """List an agent's deliverables, newest first."""
        return self._list(Request("GET", "/v1/agents/{}/deliverables", [agent], query={"limit": limit, "after": after, "task_id": task_id}))

    def list_deliveries(self, /, *, limit: int | None = None, after: str | None = None, status: types.DeliveryStatus | None = None, agent_id: types.AgentId | None = None, trigger_id: types.TriggerId | None = None, task_id: types.TaskId | None = None) -> Listing[types.Delivery]:
        """List deliveries with their attempts, newest first."""
        return self._list(Request("GET", "/v1/deliveries", [], query={"limit": limit, "after": after, "status": status, "agent_id": agent_id, "trigger_id": trigger_id, "task_id": task_id}))

    def list_fires(self, trigger: str, /, *, limit: int | None = None, after: str | None = None) -> Listing[types.Fire]:
        """List a trigger's fires, newest first."""
        return self._list(Request("GET", "/v1/triggers/{}/fires", [trigger], query={"limit": limit, "after": after}))

    def list_members(self, /, *, limit: int | None = None, after: str | None = None) -> Listing[types.Member]:
        """List members."""
        return self._list(Request("GET", "/v1/members", [], query={"limit": limit, "after": after}))

    def list_models(self, /, *, limit: int | None = None, after: str | None = None) -> Listing[types.ModelInfo]:
        """List the priced models."""
        return self._list(Request("GET", "/v1/models", [], query={"limit": limit, "after": after}))

    def list_orgs(self, /, *, limit: int | None = None, after: str | None = None) -> Listing[types.Org]:
        """List organisations."""
        return self._list(Request("GET", "/v1/admin/orgs", [], query={"limit": limit, "after": after}))

    def list_policies(self, /, *, limit: int | None = None, after: str | None = None) -> Listing[types.PolicyVersion]:
        """List the latest version of each policy."""
        return self._list(Request("GET", "/v1/policies", [], query={"limit": limit, "after": after}))

    def list_policy_versions(self, name: str, /, *, limit: int | None = None, after: str | None = None) -> Listing[types.PolicyVersion]:
        """List a policy's versions, oldest first."""
        return self._list(Request("GET", "/v1/policies/{}/versions", [name], query={"limit": limit, "after": after}))

    def list_revisions(self, agent: str, /, *, limit: int | None = None, after: str | None = None) -> Listing[types.Revision]:
        """List an agent's revisions, oldest first."""
        return self._list(Request("GET", "/v1/agents/{}/revisions", [agent], query={"limit": limit, "after": after}))

    def list_stored_files(self, agent: str, /, *, limit: int | None = None, after: str | None = None, memory_key: str | None = None, prefix: str | None = None) -> Listing[types.StoredFile]:
        """List an agent's stored files, by key."""
        return self._list(Request("GET", "/v1/agents/{}/storage", [agent], query={"limit": limit, "after": after, "memory_key": memory_key, "prefix": prefix}))

    def list_task_events(self, task: str, /, *, limit: int | None = None, after: int | str | None = None) -> Listing[types.AgentEvent]:
        """Read or watch a task's log, by `task_seq`."""
        return self._list(Request("GET", "/v1/tasks/{}/events", [task], query={"limit": limit, "after": after}))

    def list_tasks(self, /, *, limit: int | None = None, after: str | None = None, status: types.Status | None = None, parent_id: types.TaskId | None = None, metadata: dict[str, str] | None = None) -> Listing[types.Task]:
        """List every agent's tasks, newest first."""
        return self._list(Request("GET", "/v1/tasks", [], query={"limit": limit, "after": after, "status": status, "parent_id": parent_id, "metadata": metadata}))

    def list_tokens(self, /, *, limit: int | None = None, after: str | None = None) -> Listing[types.Token]:
        """List the caller's tokens, or everyone's for an owner or admin."""
        return self._list(Request("GET", "/v1/tokens", [], query={"limit": limit, "after": after}))

    def list_triggers(self, /, *, limit: int | None = None, after: str | None = None, agent: str | None = None) -> Listing[types.Trigger]:
        """List triggers, with those that stand for agents' schedules."""
        return self._list(Request("GET", "/v1/triggers", [], query={"limit": limit, "after": after, "agent": agent}))

    def list_workspaces(self, /, *, limit: int | None = None, after: str | None = None) -> Listing[types.NamedWorkspace]:
        """List named workspaces, newest first."""
        return self._list(Request("GET", "/v1/workspaces", [], query={"limit": limit, "after": after}))

    def post_tool_results(self, task: str, /, **body: Unpack[types.ToolResults]) -> types.Task:
        """Give the results of client calls."""
        return cast("types.Task", self._json(Request("POST", "/v1/tasks/{}/tool_results", [task], body=body)))

    def preview_schedule(self, /, **body: Unpack[types.Preview]) -> types.FireTimes:
        """Show when a schedule would fire."""
        return cast("types.FireTimes", self._json(Request("POST", "/v1/schedules/preview", [], body=body)))

    def publish_capability(self, /, **body: Unpack[types.Bundle]) -> types.Capability:
        """Publish a bundle's next version."""
        return cast("types.Capability", self._json(Request("POST", "/v1/capabilities", [], body=body)))

    def publish_policy(self, /, **body: Unpack[types.NewPolicy]) -> types.PolicyVersion:
        """Publish a version."""
        return cast("types.PolicyVersion", self._json(Request("POST", "/v1/policies", [], body=body)))

    def readyz(self, /) -> bytes:
        """Whether it can take work."""
        return self._bytes(Request("GET", "/readyz", [], anonymous=True))

    def receive_github(self, connection: str, content: bytes, headers: Mapping[str, str], /) -> types.Received:
        """Take a GitHub event, and fire each trigger that asks for it."""
        return cast("types.Received", self._json(Request("POST", "/v1/ingress/github/{}", [connection], content=content, media="application/json", headers=headers, anonymous=True)))

    def receive_webhook(self, trigger: str, content: bytes, headers: Mapping[str, str], /) -> types.Received:
        """Fire a trigger with a Standard Webhooks message."""
        return cast("types.Received", self._json(Request("POST", "/v1/ingress/triggers/{}", [trigger], content=content, media="application/json", headers=headers, anonymous=True)))

    def refresh_connection(self, connection: str, /) -> types.Connection:
        """Take a new snapshot of an MCP server's tools."""
        return cast("types.Connection", self._json(Request("POST", "/v1/connections/{}/refresh", [connection])))

    def remove_member(self, member: str, /) -> types.Member:
        """Remove a member, and revoke their tokens."""
        return cast("types.Member", self._json(Request("DELETE", "/v1/members/{}", [member])))

    def replace_github_secrets(self, connection: str, /, **body: Unpack[types.GithubSecrets]) -> types.Connection:
        """Replace a GitHub connection's App key or webhook secret."""
        return cast("types.Connection", self._json(Request("PATCH", "/v1/connections/{}/github", [connection], body=body)))

    def replace_token(self, connection: str, /, **body: Unpack[types.NewCredential]) -> types.Connection:
        """Replace a connection's token."""
        return cast("types.Connection", self._json(Request("PATCH", "/v1/connections/{}", [connection], body=body)))

    def replay_policy(self, name: str, /, **body: Unpack[types.Replay]) -> types.Replayed:
        """List the past calls whose verdict a draft would change."""
        return cast("types.Replayed", self._json(Request("POST", "/v1/policies/{}/replay", [name], body=body)))

    def reply_task(self, task: str, /, **body: Unpack[types.Message]) -> types.Task:
        """Answer a task's question."""
        return cast("types.Task", self._json(Request("POST", "/v1/tasks/{}/reply", [task], body=body)))

    def rescue_member(self, org: str, /, **body: Unpack[types.Rescue]) -> types.Token:
        """Make a token for a member who has lost theirs."""
        return cast("types.Token", self._json(Request("POST", "/v1/admin/orgs/{}/tokens", [org], body=body)))

    def resend_delivery(self, delivery: str, /) -> types.Delivery:
        """Send a delivery again."""
        return cast("types.Delivery", self._json(Request("POST", "/v1/deliveries/{}/resend", [delivery])))

    def resume_everything(self, /) -> types.Switch:
        """Run tasks again."""
        return cast("types.Switch", self._json(Request("DELETE", "/v1/admin/stop", [])))

    def revert_policy(self, name: str, /, **body: Unpack[types.Revert]) -> types.PolicyVersion:
        """Publish an old version again."""
        return cast("types.PolicyVersion", self._json(Request("POST", "/v1/policies/{}/revert", [name], body=body)))

    def revoke_connection(self, connection: str, /) -> types.Connection:
        """Revoke a connection."""
        return cast("types.Connection", self._json(Request("DELETE", "/v1/connections/{}", [connection])))

    def revoke_token(self, token: str, /) -> types.Token:
        """Revoke a token."""
        return cast("types.Token", self._json(Request("DELETE", "/v1/tokens/{}", [token])))

    def rotate_sealing_key(self, /) -> types.Rotated:
        """Seal the keyring under a new sealing key."""
        return cast("types.Rotated", self._json(Request("POST", "/v1/admin/sealing_key/rotate", [])))

    def rotate_signing_secret(self, agent: str, /) -> types.Shown:
        """Replace the secret that signs an agent's deliveries."""
        return cast("types.Shown", self._json(Request("POST", "/v1/agents/{}/signing_secret", [agent])))

    def rotate_trigger(self, trigger: str, /, **body: Unpack[types.Rotate]) -> types.Shown:
        """Replace a trigger's token, or one of its secrets."""
        return cast("types.Shown", self._json(Request("POST", "/v1/triggers/{}/rotate", [trigger], body=body)))

    def send_task(self, agent: str, /, **body: Unpack[types.NewTask]) -> types.Task:
        """Send a task."""
        return cast("types.Task", self._json(Request("POST", "/v1/agents/{}/tasks", [agent], body=body)))

    def set_org_limits(self, org: str, /, **body: Unpack[types.OrgLimitsChange]) -> types.Org:
        """Change an organisation's rate limit and quotas."""
        return cast("types.Org", self._json(Request("PATCH", "/v1/admin/orgs/{}/limits", [org], body=body)))

    def steer_task(self, task: str, /, **body: Unpack[types.Message]) -> types.Task:
        """Tell a task something at its next turn."""
        return cast("types.Task", self._json(Request("POST", "/v1/tasks/{}/steer", [task], body=body)))

    def stop_everything(self, /, **body: Unpack[types.NewStop]) -> types.Switch:
        """Cut off every call in flight, and run no task until resumed."""
        return cast("types.Switch", self._json(Request("POST", "/v1/admin/stop", [], body=body)))

    def update_agent(self, agent: str, /, **body: Unpack[types.AgentPatch]) -> types.Agent:
        """Append a revision."""
        return cast("types.Agent", self._json(Request("PATCH", "/v1/agents/{}", [agent], body=body)))

    def update_trigger(self, trigger: str, /, **body: Any) -> types.Trigger:
        """Change a trigger."""
        return cast("types.Trigger", self._json(Request("PATCH", "/v1/triggers/{}", [trigger], body=body)))


class AsyncOperations(AsyncTransport):
    """One method for each route."""

    async def add_member(self, /, **body: Unpack[types.NewMember]) -> types.Member:
        """Add a member."""
        return cast("types.Member", await self._json(Request("POST", "/v1/members", [], body=body)))

    async def authorize_connection(self, connection: str, /, **body: Unpack[types.Authorize]) -> types.Connection:
        """Start an OAuth authorization."""
        return cast("types.Connection", await self._json(Request("POST", "/v1/connections/{}/authorize", [connection], body=body)))

    async def cancel_task(self, task: str, /, **body: Unpack[types.Cancel]) -> types.Task:
        """Cancel a task and its children."""
        return cast("types.Task", await self._json(Request("POST", "/v1/tasks/{}/cancel", [task], body=body)))

    async def change_member(self, member: str, /, **body: Unpack[types.MemberChange]) -> types.Member:
        """Change a member's role."""
        return cast("types.Member", await self._json(Request("PATCH", "/v1/members/{}", [member], body=body)))

    async def check_policy(self, name: str, /, **body: Unpack[types.Check]) -> types.Checked:
        """Explain the verdict on one call."""
        return cast("types.Checked", await self._json(Request("POST", "/v1/policies/{}/check", [name], body=body)))

    async def check_task(self, task: str, /, **body: Unpack[types.CheckCommand]) -> types.CheckResult:
        """Run a command on a copy of an ended task's files."""
        return cast("types.CheckResult", await self._json(Request("POST", "/v1/tasks/{}/check", [task], body=body)))

    async def create_agent(self, /, **body: Unpack[types.AgentConfig]) -> types.Agent:
        """Create an agent."""
        return cast("types.Agent", await self._json(Request("POST", "/v1/agents", [], body=body)))

    async def create_connection(self, /, **body: Unpack[types.NewConnection]) -> types.Connection:
        """Create a connection."""
        return cast("types.Connection", await self._json(Request("POST", "/v1/connections", [], body=body)))

    async def create_org(self, /, **body: Unpack[types.NewOrg]) -> types.Org:
        """Create an organisation."""
        return cast("types.Org", await self._json(Request("POST", "/v1/admin/orgs", [], body=body)))

    async def create_token(self, /, **body: Unpack[types.NewToken]) -> types.Token:
        """Make a personal or a service token."""
        return cast("types.Token", await self._json(Request("POST", "/v1/tokens", [], body=body)))

    async def create_trigger(self, /, **body: Unpack[types.TriggerConfig]) -> types.Trigger:
        """Create a trigger."""
        return cast("types.Trigger", await self._json(Request("POST", "/v1/triggers", [], body=body)))

    async def create_upload(self, content: bytes, /) -> types.Upload:
        """Upload a folder as a gzipped tar archive."""
        return cast("types.Upload", await self._json(Request("POST", "/v1/uploads", [], content=content, media="application/gzip")))

    async def create_workspace(self, /, **body: Unpack[types.NewWorkspace]) -> types.NamedWorkspace:
        """Create a named workspace."""
        return cast("types.NamedWorkspace", await self._json(Request("POST", "/v1/workspaces", [], body=body)))

    async def decide_approval(self, approval: str, /, **body: Unpack[types.Decide]) -> types.Approval:
        """Decide an approval."""
        return cast("types.Approval", await self._json(Request("POST", "/v1/approvals/{}/decision", [approval], body=body)))

    async def delete_agent(self, agent: str, /) -> types.Agent:
        """Stop an agent's work, and keep its record."""
        return cast("types.Agent", await self._json(Request("DELETE", "/v1/agents/{}", [agent])))

    async def delete_stored_file(self, agent: str, /, *, key: str, memory_key: str | None = None) -> types.StoredFile:
        """Delete a stored file."""
        return cast("types.StoredFile", await self._json(Request("DELETE", "/v1/agents/{}/storage/file", [agent], query={"key": key, "memory_key": memory_key})))

    async def delete_trigger(self, trigger: str, /) -> types.Trigger:
        """Delete a trigger, and keep its record."""
        return cast("types.Trigger", await self._json(Request("DELETE", "/v1/triggers/{}", [trigger])))

    async def delete_workspace(self, workspace: str, /) -> types.NamedWorkspace:
        """Delete a named workspace that no task holds."""
        return cast("types.NamedWorkspace", await self._json(Request("DELETE", "/v1/workspaces/{}", [workspace])))

    async def download(self, deliverable: str, /, *, expires: int | None = None, signature: str | None = None) -> bytes:
        """Download an artifact, by a link that a read has minted."""
        return await self._bytes(Request("GET", "/v1/downloads/{}", [deliverable], query={"expires": expires, "signature": signature}, anonymous=True))

    async def erase_memory(self, agent: str, /, *, key: str | None = None) -> types.Erasure:
        """Empty one of an agent's memories."""
        return cast("types.Erasure", await self._json(Request("DELETE", "/v1/agents/{}/memory", [agent], query={"key": key})))

    async def erase_task(self, task: str, /) -> types.Erasure:
        """Erase an ended task's content."""
        return cast("types.Erasure", await self._json(Request("DELETE", "/v1/tasks/{}/content", [task])))

    async def finish_authorization(self, connection: str, /, **body: Unpack[types.Callback]) -> types.Connection:
        """Finish an OAuth authorization."""
        return cast("types.Connection", await self._json(Request("POST", "/v1/connections/{}/callback", [connection], body=body)))

    async def fork_task(self, task: str, /, *, idempotency_key: str | None = None, **body: Unpack[types.Fork]) -> types.Task:
        """Start a new task with the transcript and files of one turn."""
        return cast("types.Task", await self._json(Request("POST", "/v1/tasks/{}/fork", [task], key=idempotency_key, body=body)))

    async def get_agent(self, agent: str, /) -> types.Agent:
        """Read an agent, by id or name."""
        return cast("types.Agent", await self._json(Request("GET", "/v1/agents/{}", [agent])))

    async def get_agent_spend(self, agent: str, /, *, limit: int | None = None, after: str | None = None, by: str | None = None, from_: str | None = None, to: str | None = None) -> types.Spend:
        """Report an agent's spend."""
        return cast("types.Spend", await self._json(Request("GET", "/v1/agents/{}/spend", [agent], query={"limit": limit, "after": after, "by": by, "from": from_, "to": to})))

    async def get_agent_spend_csv(self, agent: str, /, *, by: str | None = None, from_: str | None = None, to: str | None = None) -> bytes:
        """Report an agent's spend, as CSV."""
        return await self._bytes(Request("GET", "/v1/agents/{}/spend", [agent], query={"by": by, "from": from_, "to": to}, headers={"Accept": "text/csv"}))

    async def get_approval(self, approval: str, /) -> types.Approval:
        """Read an approval."""
        return cast("types.Approval", await self._json(Request("GET", "/v1/approvals/{}", [approval])))

    async def get_capability(self, capability: str, /) -> types.Capability:
        """Read a bundle, by `name@version` or the latest by name."""
        return cast("types.Capability", await self._json(Request("GET", "/v1/capabilities/{}", [capability])))

    async def get_connection(self, connection: str, /) -> types.Connection:
        """Read a connection and its snapshot of tools."""
        return cast("types.Connection", await self._json(Request("GET", "/v1/connections/{}", [connection])))

    async def get_deliverable(self, deliverable: str, /) -> types.Delivered:
        """Read a deliverable, with a fresh download link."""
        return cast("types.Delivered", await self._json(Request("GET", "/v1/deliverables/{}", [deliverable])))

    async def get_delivery(self, delivery: str, /) -> types.Delivery:
        """Read a delivery."""
        return cast("types.Delivery", await self._json(Request("GET", "/v1/deliveries/{}", [delivery])))

    async def get_diff(self, task: str, /, *, since: types.TaskId | None = None) -> bytes:
        """Read the changes, as a patch that `git apply` takes."""
        return await self._bytes(Request("GET", "/v1/tasks/{}/diff", [task], query={"since": since}))

    async def get_identity(self, /) -> types.Identity:
        """Whom this token speaks for."""
        return cast("types.Identity", await self._json(Request("GET", "/v1/me", [])))

    async def get_member(self, member: str, /) -> types.Member:
        """Read a member."""
        return cast("types.Member", await self._json(Request("GET", "/v1/members/{}", [member])))

    async def get_metrics(self, /) -> bytes:
        """This process's metrics, for Prometheus."""
        return await self._bytes(Request("GET", "/v1/admin/metrics", []))

    async def get_org(self, org: str, /) -> types.Org:
        """Read an organisation."""
        return cast("types.Org", await self._json(Request("GET", "/v1/admin/orgs/{}", [org])))

    async def get_policy(self, name: str, /, *, version: int | None = None) -> types.PolicyVersion:
        """Read a policy."""
        return cast("types.PolicyVersion", await self._json(Request("GET", "/v1/policies/{}", [name], query={"version": version})))

    async def get_receipt(self, task: str, /) -> types.Receipt:
        """Export a signed receipt."""
        return cast("types.Receipt", await self._json(Request("GET", "/v1/tasks/{}/receipt", [task])))

    async def get_receipt_key(self, /) -> types.ReceiptKey:
        """Read the key that verifies receipts."""
        return cast("types.ReceiptKey", await self._json(Request("GET", "/v1/receipt-key", [])))

    async def get_spec(self, task: str, /) -> types.RunSpec:
        """Read the frozen spec."""
        return cast("types.RunSpec", await self._json(Request("GET", "/v1/tasks/{}/spec", [task])))

    async def get_spend(self, /, *, limit: int | None = None, after: str | None = None, by: str | None = None, from_: str | None = None, to: str | None = None) -> types.Spend:
        """Report the organisation's spend."""
        return cast("types.Spend", await self._json(Request("GET", "/v1/spend", [], query={"limit": limit, "after": after, "by": by, "from": from_, "to": to})))

    async def get_spend_csv(self, /, *, by: str | None = None, from_: str | None = None, to: str | None = None) -> bytes:
        """Report the organisation's spend, as CSV."""
        return await self._bytes(Request("GET", "/v1/spend", [], query={"by": by, "from": from_, "to": to}, headers={"Accept": "text/csv"}))

    async def get_stop(self, /) -> types.Switch:
        """Whether everything is stopped."""
        return cast("types.Switch", await self._json(Request("GET", "/v1/admin/stop", [])))

    async def get_stored_file(self, agent: str, /, *, key: str, memory_key: str | None = None) -> bytes:
        """Download a stored file."""
        return await self._bytes(Request("GET", "/v1/agents/{}/storage/file", [agent], query={"key": key, "memory_key": memory_key}))

    async def get_task(self, task: str, /) -> types.Task:
        """Read a task."""
        return cast("types.Task", await self._json(Request("GET", "/v1/tasks/{}", [task])))

    def get_transcript(self, task: str, /, *, limit: int | None = None, after: str | None = None) -> AsyncListing[types.TranscriptEntry]:
        """Read what was said."""
        return self._list(Request("GET", "/v1/tasks/{}/transcript", [task], query={"limit": limit, "after": after}))

    async def get_trigger(self, trigger: str, /) -> types.Trigger:
        """Read a trigger, by id or name."""
        return cast("types.Trigger", await self._json(Request("GET", "/v1/triggers/{}", [trigger])))

    async def get_workspace(self, workspace: str, /) -> types.NamedWorkspace:
        """Read a named workspace."""
        return cast("types.NamedWorkspace", await self._json(Request("GET", "/v1/workspaces/{}", [workspace])))

    async def grant_credit(self, org: str, /, *, idempotency_key: str | None = None, **body: Unpack[types.Grant]) -> types.Org:
        """Grant credit."""
        return cast("types.Org", await self._json(Request("POST", "/v1/admin/orgs/{}/credit", [org], key=idempotency_key, body=body)))

    async def grant_tools(self, org: str, /, **body: Any) -> types.Org:
        """Grant or withhold tools."""
        return cast("types.Org", await self._json(Request("PATCH", "/v1/admin/orgs/{}/tools", [org], body=body)))

    async def healthz(self, /) -> bytes:
        """Whether the process is up."""
        return await self._bytes(Request("GET", "/healthz", [], anonymous=True))

    async def invoke_trigger(self, trigger: str, /, **body: Unpack[types.Invoke]) -> types.Invoked:
        """Invoke a trigger."""
        return cast("types.Invoked", await self._json(Request("POST", "/v1/triggers/{}/invoke", [trigger], body=body)))

    def list_agent_events(self, agent: str, /, *, limit: int | None = None, after: int | str | None = None) -> AsyncListing[types.AgentEvent]:
        """Read or watch an agent's log, by `seq`."""
        return self._list(Request("GET", "/v1/agents/{}/events", [agent], query={"limit": limit, "after": after}))

    def list_agent_tasks(self, agent: str, /, *, limit: int | None = None, after: str | None = None, status: types.Status | None = None, parent_id: types.TaskId | None = None, metadata: dict[str, str] | None = None) -> AsyncListing[types.Task]:
        """List an agent's tasks, newest first."""
        return self._list(Request("GET", "/v1/agents/{}/tasks", [agent], query={"limit": limit, "after": after, "status": status, "parent_id": parent_id, "metadata": metadata}))

    def list_agents(self, /, *, limit: int | None = None, after: str | None = None, status: types.AgentStatus | None = None) -> AsyncListing[types.Agent]:
        """List agents, newest first."""
        return self._list(Request("GET", "/v1/agents", [], query={"limit": limit, "after": after, "status": status}))

    def list_approvals(self, /, *, limit: int | None = None, after: str | None = None, status: types.ApprovalStatus | None = None, agent_id: types.AgentId | None = None, task_id: types.TaskId | None = None) -> AsyncListing[types.Approval]:
        """List approvals, newest first."""
        return self._list(Request("GET", "/v1/approvals", [], query={"limit": limit, "after": after, "status": status, "agent_id": agent_id, "task_id": task_id}))

    def list_audit(self, /, *, limit: int | None = None, after: str | None = None) -> AsyncListing[types.AuditEntry]:
        """List changes to policies, members, tokens and connections, newest first."""
        return self._list(Request("GET", "/v1/audit", [], query={"limit": limit, "after": after}))

    def list_capabilities(self, /, *, limit: int | None = None, after: str | None = None) -> AsyncListing[types.Capability]:
        """List the latest version of each bundle."""
        return self._list(Request("GET", "/v1/capabilities", [], query={"limit": limit, "after": after}))

    def list_capability_versions(self, capability: str, /, *, limit: int | None = None, after: str | None = None) -> AsyncListing[types.Capability]:
        """List a bundle's versions."""
        return self._list(Request("GET", "/v1/capabilities/{}/versions", [capability], query={"limit": limit, "after": after}))

    def list_connections(self, /, *, limit: int | None = None, after: str | None = None) -> AsyncListing[types.Connection]:
        """List connections, newest first."""
        return self._list(Request("GET", "/v1/connections", [], query={"limit": limit, "after": after}))

    def list_deliverables(self, agent: str, /, *, limit: int | None = None, after: str | None = None, task_id: types.TaskId | None = None) -> AsyncListing[types.Deliverable]:
        """List an agent's deliverables, newest first."""
        return self._list(Request("GET", "/v1/agents/{}/deliverables", [agent], query={"limit": limit, "after": after, "task_id": task_id}))

    def list_deliveries(self, /, *, limit: int | None = None, after: str | None = None, status: types.DeliveryStatus | None = None, agent_id: types.AgentId | None = None, trigger_id: types.TriggerId | None = None, task_id: types.TaskId | None = None) -> AsyncListing[types.Delivery]:
        """List deliveries with their attempts, newest first."""
        return self._list(Request("GET", "/v1/deliveries", [], query={"limit": limit, "after": after, "status": status, "agent_id": agent_id, "trigger_id": trigger_id, "task_id": task_id}))

    def list_fires(self, trigger: str, /, *, limit: int | None = None, after: str | None = None) -> AsyncListing[types.Fire]:
        """List a trigger's fires, newest first."""
        return self._list(Request("GET", "/v1/triggers/{}/fires", [trigger], query={"limit": limit, "after": after}))

    def list_members(self, /, *, limit: int | None = None, after: str | None = None) -> AsyncListing[types.Member]:
        """List members."""
        return self._list(Request("GET", "/v1/members", [], query={"limit": limit, "after": after}))

    def list_models(self, /, *, limit: int | None = None, after: str | None = None) -> AsyncListing[types.ModelInfo]:
        """List the priced models."""
        return self._list(Request("GET", "/v1/models", [], query={"limit": limit, "after": after}))

    def list_orgs(self, /, *, limit: int | None = None, after: str | None = None) -> AsyncListing[types.Org]:
        """List organisations."""
        return self._list(Request("GET", "/v1/admin/orgs", [], query={"limit": limit, "after": after}))

    def list_policies(self, /, *, limit: int | None = None, after: str | None = None) -> AsyncListing[types.PolicyVersion]:
        """List the latest version of each policy."""
        return self._list(Request("GET", "/v1/policies", [], query={"limit": limit, "after": after}))

    def list_policy_versions(self, name: str, /, *, limit: int | None = None, after: str | None = None) -> AsyncListing[types.PolicyVersion]:
        """List a policy's versions, oldest first."""
        return self._list(Request("GET", "/v1/policies/{}/versions", [name], query={"limit": limit, "after": after}))

    def list_revisions(self, agent: str, /, *, limit: int | None = None, after: str | None = None) -> AsyncListing[types.Revision]:
        """List an agent's revisions, oldest first."""
        return self._list(Request("GET", "/v1/agents/{}/revisions", [agent], query={"limit": limit, "after": after}))

    def list_stored_files(self, agent: str, /, *, limit: int | None = None, after: str | None = None, memory_key: str | None = None, prefix: str | None = None) -> AsyncListing[types.StoredFile]:
        """List an agent's stored files, by key."""
        return self._list(Request("GET", "/v1/agents/{}/storage", [agent], query={"limit": limit, "after": after, "memory_key": memory_key, "prefix": prefix}))

    def list_task_events(self, task: str, /, *, limit: int | None = None, after: int | str | None = None) -> AsyncListing[types.AgentEvent]:
        """Read or watch a task's log, by `task_seq`."""
        return self._list(Request("GET", "/v1/tasks/{}/events", [task], query={"limit": limit, "after": after}))

    def list_tasks(self, /, *, limit: int | None = None, after: str | None = None, status: types.Status | None = None, parent_id: types.TaskId | None = None, metadata: dict[str, str] | None = None) -> AsyncListing[types.Task]:
        """List every agent's tasks, newest first."""
        return self._list(Request("GET", "/v1/tasks", [], query={"limit": limit, "after": after, "status": status, "parent_id": parent_id, "metadata": metadata}))

    def list_tokens(self, /, *, limit: int | None = None, after: str | None = None) -> AsyncListing[types.Token]:
        """List the caller's tokens, or everyone's for an owner or admin."""
        return self._list(Request("GET", "/v1/tokens", [], query={"limit": limit, "after": after}))

    def list_triggers(self, /, *, limit: int | None = None, after: str | None = None, agent: str | None = None) -> AsyncListing[types.Trigger]:
        """List triggers, with those that stand for agents' schedules."""
        return self._list(Request("GET", "/v1/triggers", [], query={"limit": limit, "after": after, "agent": agent}))

    def list_workspaces(self, /, *, limit: int | None = None, after: str | None = None) -> AsyncListing[types.NamedWorkspace]:
        """List named workspaces, newest first."""
        return self._list(Request("GET", "/v1/workspaces", [], query={"limit": limit, "after": after}))

    async def post_tool_results(self, task: str, /, **body: Unpack[types.ToolResults]) -> types.Task:
        """Give the results of client calls."""
        return cast("types.Task", await self._json(Request("POST", "/v1/tasks/{}/tool_results", [task], body=body)))

    async def preview_schedule(self, /, **body: Unpack[types.Preview]) -> types.FireTimes:
        """Show when a schedule would fire."""
        return cast("types.FireTimes", await self._json(Request("POST", "/v1/schedules/preview", [], body=body)))

    async def publish_capability(self, /, **body: Unpack[types.Bundle]) -> types.Capability:
        """Publish a bundle's next version."""
        return cast("types.Capability", await self._json(Request("POST", "/v1/capabilities", [], body=body)))

    async def publish_policy(self, /, **body: Unpack[types.NewPolicy]) -> types.PolicyVersion:
        """Publish a version."""
        return cast("types.PolicyVersion", await self._json(Request("POST", "/v1/policies", [], body=body)))

    async def readyz(self, /) -> bytes:
        """Whether it can take work."""
        return await self._bytes(Request("GET", "/readyz", [], anonymous=True))

    async def receive_github(self, connection: str, content: bytes, headers: Mapping[str, str], /) -> types.Received:
        """Take a GitHub event, and fire each trigger that asks for it."""
        return cast("types.Received", await self._json(Request("POST", "/v1/ingress/github/{}", [connection], content=content, media="application/json", headers=headers, anonymous=True)))

    async def receive_webhook(self, trigger: str, content: bytes, headers: Mapping[str, str], /) -> types.Received:
        """Fire a trigger with a Standard Webhooks message."""
        return cast("types.Received", await self._json(Request("POST", "/v1/ingress/triggers/{}", [trigger], content=content, media="application/json", headers=headers, anonymous=True)))

    async def refresh_connection(self, connection: str, /) -> types.Connection:
        """Take a new snapshot of an MCP server's tools."""
        return cast("types.Connection", await self._json(Request("POST", "/v1/connections/{}/refresh", [connection])))

    async def remove_member(self, member: str, /) -> types.Member:
        """Remove a member, and revoke their tokens."""
        return cast("types.Member", await self._json(Request("DELETE", "/v1/members/{}", [member])))

    async def replace_github_secrets(self, connection: str, /, **body: Unpack[types.GithubSecrets]) -> types.Connection:
        """Replace a GitHub connection's App key or webhook secret."""
        return cast("types.Connection", await self._json(Request("PATCH", "/v1/connections/{}/github", [connection], body=body)))

    async def replace_token(self, connection: str, /, **body: Unpack[types.NewCredential]) -> types.Connection:
        """Replace a connection's token."""
        return cast("types.Connection", await self._json(Request("PATCH", "/v1/connections/{}", [connection], body=body)))

    async def replay_policy(self, name: str, /, **body: Unpack[types.Replay]) -> types.Replayed:
        """List the past calls whose verdict a draft would change."""
        return cast("types.Replayed", await self._json(Request("POST", "/v1/policies/{}/replay", [name], body=body)))

    async def reply_task(self, task: str, /, **body: Unpack[types.Message]) -> types.Task:
        """Answer a task's question."""
        return cast("types.Task", await self._json(Request("POST", "/v1/tasks/{}/reply", [task], body=body)))

    async def rescue_member(self, org: str, /, **body: Unpack[types.Rescue]) -> types.Token:
        """Make a token for a member who has lost theirs."""
        return cast("types.Token", await self._json(Request("POST", "/v1/admin/orgs/{}/tokens", [org], body=body)))

    async def resend_delivery(self, delivery: str, /) -> types.Delivery:
        """Send a delivery again."""
        return cast("types.Delivery", await self._json(Request("POST", "/v1/deliveries/{}/resend", [delivery])))

    async def resume_everything(self, /) -> types.Switch:
        """Run tasks again."""
        return cast("types.Switch", await self._json(Request("DELETE", "/v1/admin/stop", [])))

    async def revert_policy(self, name: str, /, **body: Unpack[types.Revert]) -> types.PolicyVersion:
        """Publish an old version again."""
        return cast("types.PolicyVersion", await self._json(Request("POST", "/v1/policies/{}/revert", [name], body=body)))

    async def revoke_connection(self, connection: str, /) -> types.Connection:
        """Revoke a connection."""
        return cast("types.Connection", await self._json(Request("DELETE", "/v1/connections/{}", [connection])))

    async def revoke_token(self, token: str, /) -> types.Token:
        """Revoke a token."""
        return cast("types.Token", await self._json(Request("DELETE", "/v1/tokens/{}", [token])))

    async def rotate_sealing_key(self, /) -> types.Rotated:
        """Seal the keyring under a new sealing key."""
        return cast("types.Rotated", await self._json(Request("POST", "/v1/admin/sealing_key/rotate", [])))

    async def rotate_signing_secret(self, agent: str, /) -> types.Shown:
        """Replace the secret that signs an agent's deliveries."""
        return cast("types.Shown", await self._json(Request("POST", "/v1/agents/{}/signing_secret", [agent])))

    async def rotate_trigger(self, trigger: str, /, **body: Unpack[types.Rotate]) -> types.Shown:
        """Replace a trigger's token, or one of its secrets."""
        return cast("types.Shown", await self._json(Request("POST", "/v1/triggers/{}/rotate", [trigger], body=body)))

    async def send_task(self, agent: str, /, **body: Unpack[types.NewTask]) -> types.Task:
        """Send a task."""
        return cast("types.Task", await self._json(Request("POST", "/v1/agents/{}/tasks", [agent], body=body)))

    async def set_org_limits(self, org: str, /, **body: Unpack[types.OrgLimitsChange]) -> types.Org:
        """Change an organisation's rate limit and quotas."""
        return cast("types.Org", await self._json(Request("PATCH", "/v1/admin/orgs/{}/limits", [org], body=body)))

    async def steer_task(self, task: str, /, **body: Unpack[types.Message]) -> types.Task:
        """Tell a task something at its next turn."""
        return cast("types.Task", await self._json(Request("POST", "/v1/tasks/{}/steer", [task], body=body)))

    async def stop_everything(self, /, **body: Unpack[types.NewStop]) -> types.Switch:
        """Cut off every call in flight, and run no task until resumed."""
        return cast("types.Switch", await self._json(Request("POST", "/v1/admin/stop", [], body=body)))

    async def update_agent(self, agent: str, /, **body: Unpack[types.AgentPatch]) -> types.Agent:
        """Append a revision."""
        return cast("types.Agent", await self._json(Request("PATCH", "/v1/agents/{}", [agent], body=body)))

    async def update_trigger(self, trigger: str, /, **body: Any) -> types.Trigger:
        """Change a trigger."""
        return cast("types.Trigger", await self._json(Request("PATCH", "/v1/triggers/{}", [trigger], body=body)))
