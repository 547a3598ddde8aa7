#!/usr/bin/env bash
# Installs what `make test` needs beside Rust, Node and a C compiler.
set -euo pipefail
. "$(dirname "$0")/lib.sh"

if ! node -e 'process.exit(parseInt(process.versions.node) < 26 ? 1 : 0)' 2>/dev/null; then
    echo "The tests need Node 26 or later. Put it on the PATH, then run this again." >&2
    exit 1
fi

missing=()
for need in git:git curl:curl python3:python3 openssl:openssl chromium:chromium; do
    command -v "${need%:*}" >/dev/null || missing+=("${need#*:}")
done
python3 -c 'import ensurepip' 2>/dev/null || missing+=(python3-venv)
postgres_bin >/dev/null || missing+=(postgresql)
compgen -G '/usr/lib/*/faketime/libfaketimeMT.so.1' >/dev/null || missing+=(libfaketime)
[ ${#missing[@]} = 0 ] || apt_install "${missing[@]}"

python_env vendor-sdks anthropic==2.25.0 openai==3.80.0 >/dev/null
webhooks=$(node_env webhooks standardwebhooks@1.4.2 @octokit/webhooks-examples@7.6.1 @octokit/openapi@24.0.0)
# The tests read one of its documents, and the others take 400 MB.
find "$webhooks/node_modules/@octokit/openapi/generated" -name '*.json' ! -name api.github.com.json -delete

if ! cargo fmt --version >/dev/null 2>&1 || ! cargo clippy --version >/dev/null 2>&1; then
    echo "Installing with rustup: rustfmt clippy"
    rustup component add rustfmt clippy
fi

if ! PATH=$PATH:$CACHE/deny/bin cargo deny --version >/dev/null 2>&1; then
    echo "Installing into $CACHE/deny: cargo-deny"
    if command -v micromamba >/dev/null; then
        micromamba create --quiet --yes --prefix "$CACHE/deny" --channel conda-forge cargo-deny=0.19
    else
        cargo install --quiet --locked --root "$CACHE/deny" --version '~0.19' cargo-deny
    fi
fi

cd "$(dirname "$0")/.."
if ! [ node_modules/.package-lock.json -nt package-lock.json ]; then
    echo "Installing into node_modules: the tools in package.json"
    npm ci --silent --no-audit --no-fund --ignore-scripts
fi
