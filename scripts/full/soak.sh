#!/usr/bin/env bash
# Keeps one server under light load and faults for 30 minutes, or REMIT_TEST_MINUTES, and fails if it leaks memory,
# threads, descriptors, mounts, processes, cgroups or disk. Run it under scripts/with-postgres.sh for PostgreSQL.
set -euo pipefail
cd "$(dirname "$0")/../.."
. scripts/lib.sh

compgen -G '/usr/lib/*/faketime/libfaketimeMT.so.1' >/dev/null || apt_install libfaketime
command -v curl >/dev/null || apt_install curl

"${CARGO:-cargo}" test --locked --test it -- --ignored --nocapture faults::soak::full_
