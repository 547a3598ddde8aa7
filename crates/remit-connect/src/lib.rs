//! Whatever holds an outside credential: MCP, search, GitHub and webhooks.
