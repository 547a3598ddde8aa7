#!/usr/bin/env bash
# Every test that docs/limits.md names, each under a cap on memory and time. Arguments replace the page's names.
set -euo pipefail
cd "$(dirname "$0")/../.."

scripts/install.sh
exec python3 scripts/limits.py "$@"
