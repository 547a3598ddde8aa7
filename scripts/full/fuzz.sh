#!/usr/bin/env bash
# The fuzzers that `make test` runs briefly: stream decoding, shell lines, the sandbox protocol and patches.
# REMIT_FUZZ multiplies their rounds, and REMIT_SEED repeats a run.
set -euo pipefail
cd "$(dirname "$0")/../.."

export REMIT_FUZZ=${REMIT_FUZZ:-30} REMIT_SEED=${REMIT_SEED:-$RANDOM}
echo "REMIT_FUZZ=$REMIT_FUZZ REMIT_SEED=$REMIT_SEED"
"${CARGO:-cargo}" test --locked --no-fail-fast --lib --test it -- fuzz:: generated::
