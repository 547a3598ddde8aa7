#!/usr/bin/env bash
# The limits that take minutes or a gibibyte to reach.
set -euo pipefail
cd "$(dirname "$0")/../.."

"${CARGO:-cargo}" test --locked --test it -- --ignored bounds::clients::full_ bounds::counts::full_ bounds::services::full_ \
    bounds::sizes::full_
