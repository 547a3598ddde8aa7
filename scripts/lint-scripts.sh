#!/usr/bin/env bash
# Lints and type-checks everything that is not Rust.
set -euo pipefail
cd "$(dirname "$0")/.."
. scripts/lib.sh

tools=$(python_env lint ruff==0.17.9 mypy==2.5.0 httpx)/bin
"$tools/ruff" check --no-cache .
"$tools/ruff" format --no-cache --check .
find scripts bench examples sdk/python/src -name '*.py' -print0 | xargs -0 "$tools/mypy" --strict --ignore-missing-imports --cache-dir "$CACHE/mypy"
node_modules/.bin/eslint .
node_modules/.bin/tsc --noEmit -p sdk/typescript
