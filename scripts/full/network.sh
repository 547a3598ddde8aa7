#!/usr/bin/env bash
# pip, npm, cargo and TLS from a sandbox, through the proxy, against servers on loopback.
set -euo pipefail
cd "$(dirname "$0")/../.."
. scripts/lib.sh

command -v openssl >/dev/null || apt_install openssl
[ -x /usr/bin/pip3 ] || apt_install python3-pip
[ -x /usr/bin/npm ] || [ -x /usr/local/bin/npm ] || apt_install npm

REMIT_TEST_RUST=$(rustc --print sysroot) "${CARGO:-cargo}" test -p remit-cli --test it -- --ignored connections::registry::full_
