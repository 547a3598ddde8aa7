#!/usr/bin/env bash
# Three replicas on PostgreSQL and SeaweedFS's S3 finish 1,000 tasks, or REMIT_TEST_TASKS, while they are killed and
# paused and the database is restarted.
set -euo pipefail
cd "$(dirname "$0")/../.."
. scripts/lib.sh

postgres_bin >/dev/null || apt_install postgresql
weed=$(command -v weed || echo "$CACHE/seaweedfs/bin/weed")
if [ ! -x "$weed" ]; then
    command -v micromamba >/dev/null || { echo "Put SeaweedFS's weed, or micromamba, on the PATH." >&2; exit 1; }
    echo "Installing SeaweedFS from conda-forge into $CACHE/seaweedfs"
    micromamba create --quiet --yes --prefix "$CACHE/seaweedfs" --channel conda-forge seaweedfs
fi

REMIT_TEST_WEED=$weed "${CARGO:-cargo}" test -p remit-cli --test it -- --ignored --nocapture cluster::full_
