#!/usr/bin/env bash
# Single sign-on against the real oidc-provider.
set -euo pipefail
cd "$(dirname "$0")/../.."
. scripts/lib.sh

package=oidc-provider@9.17.0
if [ "$(cat "$CACHE/oidc/packages" 2>/dev/null)" != "$package" ]; then
    echo "Installing into $CACHE/oidc: $package"
    mkdir -p "$CACHE/oidc"
    npm install --silent --no-audit --ignore-scripts --prefix "$CACHE/oidc" "$package"
    echo "$package" >"$CACHE/oidc/packages"
fi

REMIT_TEST_OIDC=$CACHE/oidc "${CARGO:-cargo}" test -p remit-cli --test it -- --ignored sign_on::full_
