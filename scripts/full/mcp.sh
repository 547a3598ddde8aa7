#!/usr/bin/env bash
# Brokered MCP against the protocol's own reference server and conformance suite.
set -euo pipefail
cd "$(dirname "$0")/../.."
. scripts/lib.sh

# The suite needs Node 22 or later.
node=$(command -v node || true)
if [ -z "$node" ] || [ "$("$node" -p 'parseInt(process.versions.node)')" -lt 22 ]; then
    node=$CACHE/node/bin/node
    if [ ! -x "$node" ]; then
        command -v micromamba >/dev/null || { echo "Put Node 22 or later, or micromamba, on the PATH." >&2; exit 1; }
        echo "Installing Node from conda-forge into $CACHE/node"
        micromamba create --quiet --yes --prefix "$CACHE/node" --channel conda-forge 'nodejs>=22'
    fi
fi

packages=(@modelcontextprotocol/server-everything@2026.8.31 @modelcontextprotocol/conformance@0.1.16)
if [ "$(cat "$CACHE/mcp/packages" 2>/dev/null)" != "${packages[*]}" ]; then
    echo "Installing into $CACHE/mcp: ${packages[*]}"
    mkdir -p "$CACHE/mcp"
    PATH=$(dirname "$node"):$PATH npm install --silent --no-audit --ignore-scripts --prefix "$CACHE/mcp" "${packages[@]}"
    echo "${packages[*]}" >"$CACHE/mcp/packages"
fi

REMIT_TEST_NODE=$node REMIT_TEST_MCP=$CACHE/mcp "${CARGO:-cargo}" test -p remit-cli --test it -- --ignored --nocapture full_mcp_the
