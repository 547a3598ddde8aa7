#!/usr/bin/env bash
# The browser tool, with a real Chromium in the sandbox.
set -euo pipefail
cd "$(dirname "$0")/../.."
. scripts/lib.sh

command -v chromium >/dev/null || apt_install chromium fonts-liberation
command -v curl >/dev/null || apt_install curl
"${CARGO:-cargo}" test -p remit-cli --test it -- --ignored full_browser
