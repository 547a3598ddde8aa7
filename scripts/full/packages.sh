#!/usr/bin/env bash
# Installs Remit outside the checkout in each of three ways, and runs the demo and a task on each as an ordinary user.
# Needs Debian, and root or sudo. `cargo install --git` sees only what is committed.
#
# REMIT_TEST_PROFILE=dev spares the optimised builds. REMIT_TEST_PACKAGES chooses among: deb git crates.
# REMIT_TEST_BINARY names a binary for the Debian package, in place of building one.
set -euo pipefail
script=$(realpath "$0")
cd "$(dirname "$script")/../.."
. scripts/lib.sh
. scripts/enclosure.sh

inside() {
    local work=$1 way=$2 installed=$1/$2/bin/remit
    if [ "$way" = deb ]; then
        # A real installation, with its scripts, that ends with the enclosure.
        mkdir "$state"/{usr,usr-work}
        mount -t overlay -o "lowerdir=/usr,upperdir=$state/usr,workdir=$state/usr-work" none /usr
        cp -a "$work/dpkg" /var/lib/dpkg
        dpkg --install "$work/remit.deb"
        id remit
        if command -v systemd-analyze >/dev/null; then systemd-analyze verify remit.service; fi
        installed=/usr/bin/remit
    fi
    cd "$work"
    # A sandbox can mount /proc only where a whole one is in sight, and the enclosure covers parts of its own.
    REMIT_TEST_INSTALLED=$installed unshare --mount-proc setpriv --reuid nobody --regid nogroup --clear-groups \
        ./tests --ignored full_packages
    if [ "$way" = deb ]; then dpkg --purge remit; fi
}

if [ $# -gt 0 ]; then
    "$@"
    exit
fi

sudo=()
[ "$(id -u)" = 0 ] || sudo=(sudo)
dpkg -s dpkg-dev busybox-static >/dev/null 2>&1 || apt_install dpkg-dev busybox-static
cargo=${CARGO:-cargo} profile=${REMIT_TEST_PROFILE:-release}
# The three share their dependencies.
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$PWD/target}
# A packaged crate has none of the workspace's profiles.
export CARGO_PROFILE_DEV_DEBUG=false
work=$(mktemp -d /var/tmp/remit-packages.XXXXXX)
trap 'rm -rf "$work"' EXIT
chmod 755 "$work"
tests=$(test_program remit-cli)
install "$tests" "$work/tests"

deb() {
    [ -n "${REMIT_TEST_BINARY:-}" ] || "$cargo" build --locked --profile "$profile" -p remit-cli
    package=$(scripts/build-deb.sh "${REMIT_TEST_BINARY:-$CARGO_TARGET_DIR/${profile/#dev/debug}/remit}")
    cp "$package" "$work/remit.deb"
    mkdir -p "$work"/dpkg/updates
    cp -r /var/lib/dpkg/{status,info} "$work/dpkg"
}

# Cargo gives a git checkout's crates the same files in the target folder as this checkout's, and would take either
# build for the other.
forget_crates() {
    local crate
    for crate in crates/*; do "$cargo" clean --quiet --profile "$profile" -p "${crate#*/}"; done
}

git() {
    local status=0
    forget_crates
    "$cargo" install --locked --profile "$profile" --git "file://$PWD" --rev "$(command git rev-parse HEAD)" \
        --root "$work/git" remit-cli || status=$?
    forget_crates
    return $status
}

# Builds from the archives alone, which stand in for the registry.
crates() {
    # The same folder each time, so that builds replace each other in the target folder.
    local archive name patches=() source=$CACHE/crates
    rm -rf "$CARGO_TARGET_DIR"/package/*.crate "$source"
    "$cargo" package --locked --allow-dirty --no-verify --workspace --exclude remit-testkit --exclude remit-bench
    for archive in "$CARGO_TARGET_DIR"/package/*.crate; do
        name=$(basename "${archive%-*}")
        mkdir -p "$source/$name"
        tar -xf "$archive" -C "$source/$name" --strip-components 1 --touch
        [ "$name" = remit-cli ] || patches+=(--config "patch.crates-io.$name.path='$source/$name'")
    done
    # The packaged lock file names the registry for these crates. This changes those entries, and keeps the rest.
    "$cargo" fetch --quiet --manifest-path "$source/remit-cli/Cargo.toml" "${patches[@]}"
    "$cargo" install --locked --profile "$profile" --path "$source/remit-cli" --root "$work/crates" "${patches[@]}"
}

for way in ${REMIT_TEST_PACKAGES:-deb git crates}; do
    echo "-- $way"
    "$way"
    "${sudo[@]}" "$script" enclose "$work" "$way"
done
