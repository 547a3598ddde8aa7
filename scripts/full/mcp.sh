#!/usr/bin/env bash
# Brokered MCP against the protocol's own reference server and conformance suite.
set -euo pipefail
cd "$(dirname "$0")/../.."
. scripts/lib.sh

packages=$(node_env mcp @modelcontextprotocol/server-everything@2026.8.31 @modelcontextprotocol/conformance@0.1.16)
node=$(node -p process.execPath)

REMIT_TEST_NODE=$node REMIT_TEST_MCP=$packages "${CARGO:-cargo}" test -p remit-cli --test it -- --ignored --nocapture full_mcp_the
