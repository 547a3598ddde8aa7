#!/usr/bin/env bash
# The sandbox contract suite and a whole task against a real Docker daemon, in an enclosure. Needs Debian, and root or
# sudo. `docker.sh with PROGRAM ARGS` runs a benchmark beside that daemon in their place.
set -euo pipefail
script=$(realpath "$0")
cd "$(dirname "$script")/../.."
. scripts/lib.sh
. scripts/enclosure.sh

inside() {
    local tools=$1 tests
    export PATH=$tools/usr/bin:$tools/usr/sbin:$PATH DOCKER_HOST=unix:///run/docker.sock
    dockerd --data-root "$state/data" --bridge=none --iptables=false --ip-forward=false >"$state/log" 2>&1 &
    timeout 120 sh -c 'until docker info >/dev/null 2>&1; do sleep 0.1; done' || { cat "$state/log"; exit 1; }
    busybox_tree "$state/image"
    tar -C "$state/image" -c . | docker import - remit-test >/dev/null
    tar -C "$state/image" -c . | docker import --change 'ENV IMAGE=other' - remit-test-other >/dev/null
    if [ "$2" = with ]; then
        # Sandboxes cannot start under the covers that keep the daemon from the kernel's settings.
        BENCH_DOCKER_IMAGE=remit-test unshare --mount-proc "${@:3}"
        return
    fi
    for tests in "${@:2}"; do REMIT_TEST_IMAGE=remit-test "$tests" --ignored --nocapture full_docker; done
}

if [ $# -gt 0 ] && [ "$1" != with ]; then
    "$@"
    exit
fi

sudo=()
[ "$(id -u)" = 0 ] || sudo=(sudo)
libraries=(busybox-static libdevmapper1.02.1 libseccomp2)
dpkg -s "${libraries[@]}" >/dev/null 2>&1 || apt_install "${libraries[@]}"
packages=(docker.io containerd runc)
# Newer releases keep the client in a package of its own.
if apt-cache show docker-cli 2>/dev/null | grep -q '^Version'; then packages+=(docker-cli); fi
unpack "$CACHE/docker" "${packages[@]}"

if [ $# -gt 0 ]; then
    exec "${sudo[@]}" "$script" enclose "$CACHE/docker" "$@"
fi
contract=$(test_program remit-sandbox)
tasks=$(test_program remit-cli)
"${sudo[@]}" "$script" enclose "$CACHE/docker" "$contract" "$tasks"
