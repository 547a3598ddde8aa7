#!/usr/bin/env bash
# Runs the real Claude Code and Codex, each only inside Remit's sandbox and against the scripted model.
# Arguments go to the tests.
set -euo pipefail
cd "$(dirname "$0")/../.."
. scripts/lib.sh

folder=$CACHE/harnesses
packages=(@anthropic-ai/claude-code@2.1.361 @openai/codex@0.182.0)
if [ "$(cat "$folder/packages" 2>/dev/null)" != "${packages[*]}" ]; then
    echo "Installing with npm into $folder (about 750 MB): ${packages[*]}"
    mkdir -p "$folder"
    npm install --silent --no-audit --no-fund --save-exact --prefix "$folder" "${packages[@]}"
    echo "${packages[*]}" >"$folder/packages"
fi

"${CARGO:-cargo}" test -p remit-cli --test it full_harness -- --ignored "$@"
