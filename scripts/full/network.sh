#!/usr/bin/env bash
# pip, npm and cargo in a sandbox, through the proxy, against a package host on loopback.
set -euo pipefail
cd "$(dirname "$0")/../.."
. scripts/lib.sh

[ -x /usr/bin/pip3 ] || apt_install python3-pip
[ -x /usr/bin/npm ] || [ -x /usr/local/bin/npm ] || apt_install npm

REMIT_TEST_RUST=$(rustc --print sysroot) "${CARGO:-cargo}" test -p remit-cli --test it -- --ignored full_pip_npm_and_cargo
