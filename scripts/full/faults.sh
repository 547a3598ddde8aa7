#!/usr/bin/env bash
# Kills the server 1,000 times under load, or REMIT_TEST_KILLS, and then mixes every fault, on SQLite and on PostgreSQL.
# A checker confirms the promises after each round. REMIT_TEST_SEED repeats a run's choices.
set -euo pipefail
cd "$(dirname "$0")/../.."
. scripts/lib.sh

compgen -G '/usr/lib/*/faketime/libfaketimeMT.so.1' >/dev/null || apt_install libfaketime
command -v curl >/dev/null || apt_install curl

suite=("${CARGO:-cargo}" test --locked --test it -- --ignored --nocapture --test-threads 1 faults::full_)
"${suite[@]}"
scripts/with-postgres.sh "${suite[@]}"
