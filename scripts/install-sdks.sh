#!/usr/bin/env bash
# Builds both SDKs' packages and installs them under target/sdks, where their tests use them as a user would.
set -euo pipefail
cd "$(dirname "$0")/.."
. scripts/lib.sh

out=$PWD/target/sdks
rm -rf "$out" && mkdir -p "$out"
(cd sdk/typescript && npm pack --silent --pack-destination "$out" >/dev/null)
(cd "$out" && echo '{"type": "module"}' >package.json && npm install --silent --offline --no-audit ./*.tgz)
cp sdk/typescript/test/* sdk/python/tests/*.py "$out"

python=$(python_env sdk 'flit_core<5' 'httpx<1')/bin/python
"$python" -m pip --quiet --disable-pip-version-check wheel --no-deps --no-build-isolation -w "$out" sdk/python
"$python" -m pip --quiet --disable-pip-version-check install --no-deps --target "$out/python" "$out"/*.whl
echo "$python" >"$out/python-path"
