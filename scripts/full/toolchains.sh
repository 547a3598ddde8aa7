#!/usr/bin/env bash
# Real Node and Python projects in `remit run`, with their toolchains in a home folder as nvm and pyenv lay them out.
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=scripts/lib.sh
. scripts/lib.sh

home=$CACHE/home

make_node() {
    local prefix
    prefix=$home/.nvm/versions/node/$(node --version)
    mkdir -p "$prefix"/{bin,lib/node_modules} "$home/node"
    cp "$(node -p process.execPath)" "$prefix/bin/node"
    cd "$home/node"
    node --version >.nvmrc
    echo node_modules >.gitignore
    echo '{"name": "sum", "private": true, "scripts": {"test": "mocha"}}' >package.json
    echo 'exports.add = (a, b) => a - b;' >sum.js
    cat >test.js <<'END'
const assert = require("node:assert");
it("adds", () => assert.equal(require("./sum").add(9, 2), 11));
it("runs on the user's Node", () => assert.match(process.execPath, /\.nvm/));
END
    npm install --silent --no-audit --no-fund --save-dev mocha
}

make_python() {
    local version prefix
    version=$(/usr/bin/python3 -c 'import sys; print("%d.%d" % sys.version_info[:2])')
    prefix=$home/.pyenv/versions/$version.0
    mkdir -p "$prefix"/{bin,lib} "$home"/python/src/total
    cp -L /usr/bin/python3 "$prefix/bin/python3"
    cp -rL "/usr/lib/python$version" "$prefix/lib/"
    cd "$home/python"
    printf '.venv\n*.egg-info\n' >.gitignore
    printf '[project]\nname = "total"\nversion = "1"\n' >pyproject.toml
    printf 'def add(a: int, b: int) -> int:\n    return a - b\n' >src/total/__init__.py
    cat >test_total.py <<'END'
import sys

import total


def test_adds() -> None:
    assert total.add(9, 2) == 11


def test_runs_on_the_users_python() -> None:
    assert ".pyenv" in sys.base_prefix
END
    "$prefix/bin/python3" -m venv .venv
    .venv/bin/pip install --quiet --disable-pip-version-check --editable . pytest
}

if [ ! -f "$home/made" ]; then
    /usr/bin/python3 -c 'import ensurepip' 2>/dev/null || apt_install python3-venv
    echo "Installing mocha and pytest into projects under $home"
    rm -rf "$home"
    (make_node)
    (make_python)
    touch "$home/made"
fi

REMIT_TEST_HOME=$home "${CARGO:-cargo}" test -p remit-cli --test it full_toolchains -- --ignored
