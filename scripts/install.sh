#!/usr/bin/env bash
# Installs what `make test` needs beside Rust and a C compiler.
set -euo pipefail
. "$(dirname "$0")/lib.sh"

missing=()
for need in git:git python3:python3 node:nodejs npm:npm; do
    command -v "${need%:*}" >/dev/null || missing+=("${need#*:}")
done
python3 -c 'import ensurepip' 2>/dev/null || missing+=(python3-venv)
postgres_bin >/dev/null || missing+=(postgresql)
[ ${#missing[@]} = 0 ] || apt_install "${missing[@]}"

python_env vendor-sdks anthropic==2.25.0 openai==3.77.0 >/dev/null

if ! cargo fmt --version >/dev/null 2>&1 || ! cargo clippy --version >/dev/null 2>&1; then
    echo "Installing with rustup: rustfmt clippy"
    rustup component add rustfmt clippy
fi
