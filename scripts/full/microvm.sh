#!/usr/bin/env bash
# The sandbox contract suite and a whole task in a QEMU micro-VM, emulated where KVM does not work. Needs Debian on x86-64.
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=scripts/lib.sh
. scripts/lib.sh
kernel=$CACHE/kernel

dpkg -s qemu-system-x86 busybox-static >/dev/null 2>&1 || apt_install qemu-system-x86 busybox-static

if ! compgen -G "$kernel/lib/modules/*/modules.dep" >/dev/null; then
    package=$(apt-cache depends linux-image-amd64 | awk '/Depends: linux-image/ { print $2 }')
    echo "Unpacking $package into $kernel; the machine's own kernel stays as it is"
    mkdir -p "$kernel"
    (cd "$kernel" && apt-get download -qq "$package" && dpkg-deb --extract "$package"_*.deb . && rm ./*.deb)
    [ -e "$kernel/lib" ] || ln -s usr/lib "$kernel/lib"
    busybox depmod -b "$kernel" "${package#linux-image-}"
fi

REMIT_TEST_KERNEL=$kernel "${CARGO:-cargo}" test -p remit-sandbox -p remit-cli --test it -- --ignored --nocapture full_microvm
