-- A row keeps in columns what queries filter or sort on, and the rest in `doc` (JSON) or `sealed` (encrypted JSON).
-- Times are microseconds since the epoch.
--
-- PostgreSQL will walk any index that has a list's order, even a primary key, and test every row. So a list's index
-- ends in `id || ''`, or in `'' || id` if it narrows another list, and its query spells the order the same way.
-- Until a table has statistics, any index on `org_id` looks as good as its key, so a look-up by id in a table with
-- such an index says `org_id || '' = $1`. An index that begins as its table's key does is set apart the same way.

-- `writer` says who wrote to the organisation last. Clear it after editing rows by hand under a running server.
CREATE TABLE orgs (id TEXT PRIMARY KEY, name TEXT NOT NULL UNIQUE, doc TEXT NOT NULL, writer BIGINT);

-- `name` and `email` are in lower case.
CREATE TABLE members (
    id TEXT PRIMARY KEY, org_id TEXT NOT NULL, name TEXT NOT NULL, email TEXT, role TEXT NOT NULL, doc TEXT NOT NULL
);
CREATE UNIQUE INDEX members_by_name ON members (org_id, name);
CREATE UNIQUE INDEX members_by_email ON members (org_id, email) WHERE email IS NOT NULL;
CREATE INDEX members_by_org ON members (org_id, (id || ''));
CREATE INDEX members_owning ON members (org_id, ('' || id)) WHERE role = 'owner';

CREATE TABLE audit (id TEXT PRIMARY KEY, org_id TEXT NOT NULL, doc TEXT NOT NULL);
CREATE INDEX audit_by_org ON audit (org_id, (id || ''));

-- `ends_at` is when it expires or was revoked.
CREATE TABLE tokens (
    id TEXT PRIMARY KEY, org_id TEXT NOT NULL, kind TEXT NOT NULL, member_id TEXT, hash TEXT NOT NULL UNIQUE,
    ends_at BIGINT NOT NULL, doc TEXT NOT NULL
);
CREATE INDEX tokens_by_holder ON tokens (org_id, kind, member_id, ends_at);
CREATE INDEX tokens_by_org ON tokens (org_id, (id || '')) WHERE kind IN ('personal', 'service');
CREATE INDEX tokens_by_member ON tokens (member_id, kind, (id || '')) WHERE member_id IS NOT NULL;

CREATE TABLE policies (
    org_id TEXT NOT NULL, name TEXT NOT NULL, version BIGINT NOT NULL, doc TEXT NOT NULL,
    PRIMARY KEY (org_id, name, version)
);

CREATE TABLE capabilities (
    org_id TEXT NOT NULL, name TEXT NOT NULL, version BIGINT NOT NULL, sealed BLOB NOT NULL,
    PRIMARY KEY (org_id, name, version)
);

-- `name` is null once the agent is deleted. `ready_at` is set while it has both queued work and a free slot.
CREATE TABLE agents (
    id TEXT PRIMARY KEY, org_id TEXT NOT NULL, name TEXT, status TEXT NOT NULL, ready_at BIGINT, doc TEXT NOT NULL
);
CREATE UNIQUE INDEX agents_by_name ON agents (org_id, name) WHERE name IS NOT NULL;
CREATE INDEX agents_by_org ON agents (org_id, (id || '')) WHERE status <> 'stopped';
CREATE INDEX agents_by_status ON agents (org_id, status, ('' || id));
CREATE INDEX agents_ready ON agents (ready_at) WHERE ready_at IS NOT NULL;

CREATE TABLE revisions (
    org_id TEXT NOT NULL, agent_id TEXT NOT NULL, revision BIGINT NOT NULL, sealed BLOB NOT NULL,
    PRIMARY KEY (agent_id, revision)
);

-- `queued_at` is set while a root task can be claimed. `retained_seq` is the last `seq` of an ended task whose
-- events are still kept, and `blocked` is why it is parked.
CREATE TABLE tasks (
    id TEXT PRIMARY KEY, org_id TEXT NOT NULL, agent_id TEXT NOT NULL, parent_id TEXT, policy TEXT NOT NULL,
    status TEXT NOT NULL, owner TEXT, queued_at BIGINT, wake_at BIGINT, retained_seq BIGINT, blocked TEXT,
    doc TEXT NOT NULL
);
CREATE INDEX tasks_by_org ON tasks (org_id, (id || ''));
CREATE INDEX tasks_by_agent ON tasks (agent_id, (id || ''));
CREATE INDEX tasks_by_status ON tasks (org_id, status, ('' || id));
CREATE INDEX tasks_by_agent_status ON tasks (agent_id, status, ('' || id));
CREATE INDEX tasks_by_policy ON tasks (org_id, policy, ('' || id));
CREATE INDEX tasks_by_parent ON tasks (parent_id, (id || '')) WHERE parent_id IS NOT NULL;
CREATE INDEX tasks_blocked ON tasks (org_id, blocked, ('' || id)) WHERE blocked IS NOT NULL;
CREATE INDEX tasks_owned ON tasks (owner) WHERE owner IS NOT NULL;
CREATE INDEX tasks_queued ON tasks (agent_id, queued_at) WHERE queued_at IS NOT NULL;
CREATE INDEX tasks_waking ON tasks (wake_at) WHERE wake_at IS NOT NULL;
CREATE INDEX tasks_waking_by_agent ON tasks (agent_id, wake_at) WHERE wake_at IS NOT NULL;
CREATE INDEX tasks_retained ON tasks (agent_id, retained_seq) WHERE retained_seq IS NOT NULL;

CREATE TABLE workspaces (id TEXT PRIMARY KEY, org_id TEXT NOT NULL, name TEXT NOT NULL, sealed BLOB NOT NULL);
CREATE UNIQUE INDEX workspaces_by_name ON workspaces (org_id, name);
CREATE INDEX workspaces_by_org ON workspaces (org_id, (id || ''));

-- Queued tasks whose workspace another task holds.
CREATE TABLE workspace_line (
    org_id TEXT NOT NULL, workspace_id TEXT NOT NULL, task_id TEXT NOT NULL,
    PRIMARY KEY (workspace_id, task_id)
);

CREATE TABLE specs (task_id TEXT PRIMARY KEY, org_id TEXT NOT NULL, sealed BLOB NOT NULL);

-- Apart from the task's row, so that no update leaves an old copy of a key behind.
CREATE TABLE task_keys (task_id TEXT PRIMARY KEY, org_id TEXT NOT NULL, sealed BLOB NOT NULL);

CREATE TABLE task_metadata (
    org_id TEXT NOT NULL, agent_id TEXT NOT NULL, task_id TEXT NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL,
    PRIMARY KEY (task_id, key)
);
CREATE INDEX task_metadata_by_value ON task_metadata (org_id, key, value, (task_id || ''));
CREATE INDEX task_metadata_by_agent ON task_metadata (agent_id, key, value, ('' || task_id));

-- A row is a burst of a task's events: see `tx/burst.rs`. `seq` and `task_seq` are those of the last, and `previous`
-- is the `seq` of the task's burst before it, or 0.
CREATE TABLE events (
    org_id TEXT NOT NULL, agent_id TEXT NOT NULL, seq BIGINT NOT NULL, task_id TEXT NOT NULL, task_seq BIGINT NOT NULL,
    previous BIGINT NOT NULL, milestone BIGINT, doc TEXT NOT NULL,
    PRIMARY KEY (agent_id, seq)
);
CREATE UNIQUE INDEX events_by_milestone ON events (task_id, milestone) WHERE milestone IS NOT NULL;

-- Slots from 0 up are the transcript, in order. Slots below 0 stand aside from it.
CREATE TABLE contents (
    org_id TEXT NOT NULL, task_id TEXT NOT NULL, slot BIGINT NOT NULL, sealed BLOB NOT NULL,
    PRIMARY KEY (task_id, slot)
);

CREATE TABLE approvals (
    id TEXT PRIMARY KEY, org_id TEXT NOT NULL, agent_id TEXT NOT NULL, task_id TEXT NOT NULL, root_id TEXT NOT NULL,
    status TEXT NOT NULL, doc TEXT NOT NULL
);
CREATE INDEX approvals_by_org ON approvals (org_id, (id || ''));
CREATE INDEX approvals_by_status ON approvals (org_id, status, ('' || id));
CREATE INDEX approvals_by_agent ON approvals (agent_id, (id || ''));
CREATE INDEX approvals_by_agent_status ON approvals (agent_id, status, ('' || id));
CREATE INDEX approvals_by_root ON approvals (root_id, (id || ''));

-- The one record of money. A child's spend is its root task's.
CREATE TABLE spend (
    org_id TEXT NOT NULL, agent_id TEXT NOT NULL, task_id TEXT NOT NULL, day TEXT NOT NULL, component TEXT NOT NULL,
    model TEXT NOT NULL, calls BIGINT NOT NULL, units BIGINT NOT NULL, amount BIGINT NOT NULL,
    PRIMARY KEY (task_id, day, component, model)
);
CREATE INDEX spend_by_agent ON spend (agent_id, day, task_id);
CREATE INDEX spend_by_org ON spend (org_id, day, task_id);

-- The rows of `spend` whose tasks are not running, summed for each agent, and under an empty `agent_id` for them all.
CREATE TABLE spend_totals (
    org_id TEXT NOT NULL, agent_id TEXT NOT NULL, day TEXT NOT NULL, component TEXT NOT NULL, model TEXT NOT NULL,
    calls BIGINT NOT NULL, units BIGINT NOT NULL, amount BIGINT NOT NULL,
    PRIMARY KEY (org_id, agent_id, day, component, model)
);
CREATE INDEX spend_totals_by_day ON spend_totals (org_id, day);

-- The same, for each value of each key of metadata. An empty `value` sums the key's other values.
CREATE TABLE metadata_totals (
    org_id TEXT NOT NULL, agent_id TEXT NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL, day TEXT NOT NULL,
    calls BIGINT NOT NULL, units BIGINT NOT NULL, amount BIGINT NOT NULL, charges BIGINT NOT NULL,
    PRIMARY KEY (org_id, agent_id, key, value, day)
);
CREATE INDEX metadata_totals_by_day ON metadata_totals (org_id, agent_id, (key || ''), day, value);

-- Memory holds no words. It names ended tasks, which are read under their own keys.
CREATE TABLE memories (
    org_id TEXT NOT NULL, agent_id TEXT NOT NULL, scope TEXT NOT NULL, task_id TEXT PRIMARY KEY
);
CREATE INDEX memories_by_scope ON memories (agent_id, scope, (task_id || ''));

CREATE TABLE lineage (
    org_id TEXT NOT NULL, source_id TEXT NOT NULL, task_id TEXT NOT NULL,
    PRIMARY KEY (source_id, task_id)
);

CREATE TABLE deliverables (
    id TEXT PRIMARY KEY, org_id TEXT NOT NULL, agent_id TEXT NOT NULL, task_id TEXT NOT NULL, sealed BLOB NOT NULL
);
CREATE INDEX deliverables_by_agent ON deliverables (agent_id, (id || ''));
CREATE INDEX deliverables_by_task ON deliverables (task_id, (id || ''));

-- An agent's durable files. `tag` is a keyed digest of a file's key, and `task_id` wrote it. A file's key sorts
-- after all those on a lower `shelf`.
CREATE TABLE stored_files (
    org_id TEXT NOT NULL, agent_id TEXT NOT NULL, scope TEXT NOT NULL, tag TEXT NOT NULL, task_id TEXT NOT NULL,
    bytes BIGINT NOT NULL, sealed BLOB NOT NULL, shelf BIGINT NOT NULL,
    PRIMARY KEY (agent_id, scope, tag)
);
CREATE INDEX stored_files_by_shelf ON stored_files (agent_id, (scope || ''), shelf);
CREATE INDEX stored_files_by_task ON stored_files (task_id);

-- `agent_id` and `name` are null once the trigger is deleted. An entry of an agent's schedule has no name.
CREATE TABLE triggers (
    id TEXT PRIMARY KEY, org_id TEXT NOT NULL, agent_id TEXT, name TEXT, connection TEXT, sealed BLOB NOT NULL
);
CREATE UNIQUE INDEX triggers_by_name ON triggers (org_id, name) WHERE name IS NOT NULL;
CREATE INDEX triggers_by_org ON triggers (org_id, (id || '')) WHERE agent_id IS NOT NULL;
CREATE INDEX triggers_by_agent ON triggers (agent_id, (id || ''));
CREATE INDEX triggers_by_connection ON triggers (org_id, connection, ('' || id)) WHERE connection IS NOT NULL;

CREATE TABLE clocks (
    org_id TEXT NOT NULL, trigger_id TEXT NOT NULL, subject TEXT NOT NULL, agent_id TEXT NOT NULL,
    next_at BIGINT NOT NULL, due_at BIGINT NOT NULL, tries BIGINT NOT NULL,
    PRIMARY KEY (trigger_id, subject)
);
CREATE INDEX clocks_due ON clocks (due_at);
CREATE INDEX clocks_by_agent ON clocks (agent_id, next_at);

-- `open` repeats the outcome while the fire waits or its task is unfinished.
CREATE TABLE fires (
    id TEXT PRIMARY KEY, org_id TEXT NOT NULL, trigger_id TEXT NOT NULL, subject TEXT NOT NULL, at BIGINT NOT NULL,
    outcome TEXT NOT NULL, open TEXT, task_id TEXT, reason TEXT, key TEXT, digest TEXT
);
CREATE INDEX fires_by_trigger ON fires (trigger_id, (id || ''));
CREATE INDEX fires_run ON fires (trigger_id, subject, at, id) WHERE outcome = 'run';
CREATE INDEX fires_open ON fires (trigger_id, open, subject, at) WHERE open IS NOT NULL;
CREATE UNIQUE INDEX fires_by_key ON fires (key) WHERE key IS NOT NULL;

-- `sending` is when the process that is sending it is given up on.
CREATE TABLE deliveries (
    id TEXT PRIMARY KEY, org_id TEXT NOT NULL, agent_id TEXT NOT NULL, trigger_id TEXT, task_id TEXT NOT NULL,
    address TEXT NOT NULL, status TEXT NOT NULL, due_at BIGINT, sending BIGINT, doc TEXT NOT NULL
);
CREATE INDEX deliveries_by_org ON deliveries (org_id, (id || ''));
CREATE INDEX deliveries_by_status ON deliveries (org_id, status, ('' || id));
CREATE INDEX deliveries_by_agent ON deliveries (agent_id, (id || ''));
CREATE INDEX deliveries_by_trigger ON deliveries (trigger_id, (id || '')) WHERE trigger_id IS NOT NULL;
CREATE INDEX deliveries_by_agent_status ON deliveries (agent_id, status, ('' || id));
CREATE INDEX deliveries_by_trigger_status ON deliveries (trigger_id, status, ('' || id)) WHERE trigger_id IS NOT NULL;
CREATE INDEX deliveries_by_task ON deliveries (task_id, (id || ''));
CREATE INDEX deliveries_due ON deliveries (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX deliveries_by_address ON deliveries (address, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX deliveries_sending ON deliveries (address, sending) WHERE sending IS NOT NULL;

CREATE TABLE signers (owner TEXT PRIMARY KEY, org_id TEXT NOT NULL, sealed BLOB NOT NULL);

-- Idempotency keys. One with no `expires_at` is permanent.
CREATE TABLE requests (
    org_id TEXT NOT NULL, key TEXT NOT NULL, task_id TEXT, expires_at BIGINT, sealed BLOB NOT NULL,
    PRIMARY KEY (org_id, key)
);
CREATE INDEX requests_expiring ON requests (org_id, expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX requests_by_task ON requests (task_id) WHERE task_id IS NOT NULL;

-- `scope` is the owning member, or empty for the organisation. `name` is in lower case, and null once revoked.
CREATE TABLE connections (
    id TEXT PRIMARY KEY, org_id TEXT NOT NULL, scope TEXT NOT NULL, name TEXT, doc TEXT NOT NULL, sealed BLOB NOT NULL,
    tools TEXT NOT NULL
);
CREATE UNIQUE INDEX connections_by_name ON connections (org_id, scope, name) WHERE name IS NOT NULL;
CREATE INDEX connections_by_org ON connections (org_id, (id || '')) WHERE name IS NOT NULL;

-- What many tasks use and blob storage has once, with its key. `name` and `sealed` are null while its blobs are removed.
CREATE TABLE parcels (id TEXT PRIMARY KEY, org_id TEXT NOT NULL, name TEXT, sealed BLOB);
CREATE UNIQUE INDEX parcels_by_name ON parcels (org_id, name) WHERE name IS NOT NULL;
CREATE INDEX parcels_dropped ON parcels (org_id, id) WHERE name IS NULL;

-- Who needs each parcel. At `review_at`, the holder is asked whether it still does.
CREATE TABLE holds (
    org_id TEXT NOT NULL, holder TEXT NOT NULL, parcel_id TEXT NOT NULL, review_at BIGINT,
    PRIMARY KEY (org_id, holder, parcel_id)
);
CREATE INDEX holds_by_parcel ON holds (parcel_id);
CREATE INDEX holds_due ON holds (review_at) WHERE review_at IS NOT NULL;
