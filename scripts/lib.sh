# shellcheck shell=bash
# Shared by the scripts that set up and run the tests.

CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/remit-tests

# Installs Debian packages, and says so.
apt_install() {
    if ! command -v apt-get >/dev/null; then
        echo "The tests need: $*. Install them with your package manager, then run this again." >&2
        return 1
    fi
    echo "Installing with apt-get: $*"
    local sudo=()
    [ "$(id -u)" = 0 ] || sudo=(sudo)
    "${sudo[@]}" apt-get update -qq
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >/dev/null
}

# Prints the folder of PostgreSQL's server programs, if they are installed.
postgres_bin() {
    local initdb
    initdb=$(command -v initdb || find /usr/lib/postgresql -name initdb 2>/dev/null | sort -V | tail -n 1)
    [ -n "$initdb" ] && dirname "$(realpath "$initdb")"
}

# Makes a virtual environment in the cache with these packages, unless it has them, and prints its folder.
python_env() {
    local folder=$CACHE/$1
    shift
    if [ "$(cat "$folder/packages" 2>/dev/null)" != "$*" ]; then
        echo "Installing into $folder: $*" >&2
        python3 -m venv --clear "$folder" && "$folder/bin/pip" install --quiet --disable-pip-version-check "$@" >&2 || return 1
        echo "$*" >"$folder/packages"
    fi
    echo "$folder"
}

# Installs these npm packages into a folder of the cache, unless it has them, and prints that folder.
node_env() {
    local folder=$CACHE/$1
    shift
    if [ "$(cat "$folder/packages" 2>/dev/null)" != "$*" ]; then
        echo "Installing into $folder: $*" >&2
        mkdir -p "$folder" && npm install --silent --no-audit --no-fund --ignore-scripts --prefix "$folder" "$@" >&2 || return 1
        echo "$*" >"$folder/packages"
    fi
    echo "$folder"
}

# Builds a crate's integration tests, and prints their program.
test_program() {
    "${CARGO:-cargo}" test -p "$1" --test it --no-run --message-format=json-render-diagnostics |
        sed -n 's/.*"executable":"\([^"]*\/it-[^"]*\)".*/\1/p' | tail -n 1
}
