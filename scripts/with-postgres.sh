#!/usr/bin/env bash
# Runs a command with a throwaway PostgreSQL on loopback, whose URL is in REMIT_TEST_POSTGRES.
set -euo pipefail
. "$(dirname "$0")/lib.sh"

bin=$(postgres_bin) || { apt_install postgresql && bin=$(postgres_bin); }
folder=$(mktemp -d)
# PostgreSQL refuses to run as root.
as=()
if [ "$(id -u)" = 0 ]; then
    chown nobody "$folder"
    as=(setpriv --reuid nobody --regid "$(id -g nobody)" --clear-groups)
fi
postgres() { (cd "$folder" && "${as[@]}" "$bin/$1" -D data "${@:2}" >/dev/null); }
trap 'postgres pg_ctl stop -m immediate || true; rm -rf "$folder"' EXIT

port=$(python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')
password=$(od -An -N16 -tx1 /dev/urandom | tr -d ' ')
echo "$password" >"$folder/password"
postgres initdb --username remit --auth password --pwfile password --encoding UTF8 --locale C --no-sync
postgres pg_ctl start --wait --log log -o "-p $port -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c max_connections=300"
REMIT_TEST_POSTGRES=postgres://remit:$password@127.0.0.1:$port "$@"
