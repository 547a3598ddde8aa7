#!/usr/bin/env bash
# Schemathesis against /openapi.json, on SQLite and then on PostgreSQL: no 5xx, and no answer that the document does
# not allow. REMIT_FUZZ multiplies its examples, and REMIT_SEED repeats a run.
#
# It invents URLs that the server may dial, so both run where there is no network but loopback.
set -euo pipefail
cd "$(dirname "$0")/../.."
. scripts/lib.sh

if [ "${1:-}" = inside ]; then
    ip link set lo up
    # A resolver's socket would lead out of the namespace.
    mount -t tmpfs none /run
    exec setpriv --ambient-caps -all --inh-caps -all "${@:2}"
fi

PATH=$PATH:/usr/sbin:/sbin
command -v ip >/dev/null || apt_install iproute2
postgres_bin >/dev/null || apt_install postgresql
tool=$(python_env schemathesis schemathesis==4.32.5)/bin/schemathesis
program=$(test_program remit-cli)
user=()
[ "$(id -u)" = 0 ] || user=(--map-current-user --keep-caps)
seed=${REMIT_SEED:-$RANDOM}
echo "REMIT_SEED=$seed"

for database in env scripts/with-postgres.sh; do
    env -i PATH="$PATH" HOME=/nonexistent REMIT_TEST_SCHEMATHESIS="$tool" REMIT_SEED="$seed" REMIT_FUZZ="${REMIT_FUZZ:-1}" \
        unshare "${user[@]}" --net --mount --pid --fork --kill-child --mount-proc \
        scripts/full/schemathesis.sh inside "$database" "$program" --ignored --nocapture full_schemathesis
done
