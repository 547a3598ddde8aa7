#!/usr/bin/env bash
# The sandbox contract suite against a real Docker daemon. Needs Debian, and root or sudo.
#
# The daemon runs in namespaces and cgroups of its own, so it touches neither the machine's network nor any Docker
# that is installed there, and it ends with this script.
set -euo pipefail
script=$(realpath "$0")
cd "$(dirname "$script")/../.."

# Runs as the first process of the new namespaces.
inside() {
    local tools=$1 tests=$2 state=$3 hierarchy
    if [ -e /sys/fs/cgroup/cgroup.controllers ]; then
        umount /sys/fs/cgroup
        mount -t cgroup2 none /sys/fs/cgroup
        mkdir /sys/fs/cgroup/init
        echo 0 >/sys/fs/cgroup/init/cgroup.procs
        echo +memory +pids +cpu >/sys/fs/cgroup/cgroup.subtree_control
    else
        mount -t tmpfs none /sys/fs/cgroup
        for hierarchy in $(hierarchies); do
            mkdir "/sys/fs/cgroup/${hierarchy#name=}"
            mount -t cgroup -o "$hierarchy" none "/sys/fs/cgroup/${hierarchy#name=}"
        done
    fi
    for folder in /run /var/lib /var/log /opt; do mount -t tmpfs none "$folder"; done
    mkdir "$state"/{etc,work}
    mount -t overlay -o "lowerdir=/etc,upperdir=$state/etc,workdir=$state/work" none /etc
    rm -rf /etc/docker
    for folder in /proc/sys/{kernel,vm,fs}; do mount --bind -o ro "$folder" "$folder"; done
    busybox ip link set lo up

    export PATH=$tools/usr/bin:$tools/usr/sbin:$PATH DOCKER_HOST=unix:///run/docker.sock
    dockerd --data-root "$state/data" --bridge=none --iptables=false --ip-forward=false >"$state/log" 2>&1 &
    timeout 60 sh -c 'until docker info >/dev/null 2>&1; do sleep 0.1; done' || { cat "$state/log"; exit 1; }

    # This image has no C library and no bash, so it also shows that the helper needs nothing from an image.
    mkdir -p "$state"/image/{bin,usr}
    cp /bin/busybox "$state/image/bin"
    chroot "$state/image" /bin/busybox --install -s /bin
    tar -C "$state/image" -c . | docker import - remit-test >/dev/null
    REMIT_TEST_IMAGE=remit-test "$tests" --ignored --nocapture full_docker
}

hierarchies() { cut -d: -f2 /proc/self/cgroup; }

enclose() {
    groups=()
    state=$(mktemp -d /var/tmp/remit-docker.XXXXXX)
    trap 'rm -rf "$state"; for group in "${groups[@]}"; do find "$group" -depth -type d -delete; done' EXIT
    if [ -e /sys/fs/cgroup/cgroup.controllers ]; then
        groups=("/sys/fs/cgroup/remit-docker-$$")
        mkdir "${groups[0]}"
    else
        while IFS=: read -r _ hierarchy path; do
            [ -n "$hierarchy" ] || continue
            group=/sys/fs/cgroup/${hierarchy#name=}${path%/}/remit-docker-$$
            mkdir "$group"
            groups+=("$group")
            if [ "$hierarchy" = cpuset ]; then
                for file in cpuset.cpus cpuset.mems; do cat "$group/../$file" >"$group/$file"; done
            fi
        done </proc/self/cgroup
    fi
    (
        for group in "${groups[@]}"; do echo "$BASHPID" >"$group/cgroup.procs"; done
        exec env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin HOME="$state" \
            unshare --net --mount --pid --uts --ipc --cgroup --fork --kill-child --mount-proc "$script" inside "$@" "$state"
    )
}

if [ $# -gt 0 ]; then
    "$@"
    exit
fi

# shellcheck source=scripts/lib.sh
. scripts/lib.sh
tools=$CACHE/docker
sudo=()
[ "$(id -u)" = 0 ] || sudo=(sudo)
libraries=(busybox-static libdevmapper1.02.1 libseccomp2)
dpkg -s "${libraries[@]}" >/dev/null 2>&1 || apt_install "${libraries[@]}"
if [ ! -e "$tools/unpacked" ]; then
    packages=(docker.io containerd runc)
    # Newer releases keep the client in a package of its own.
    if apt-cache show docker-cli 2>/dev/null | grep -q '^Version'; then packages+=(docker-cli); fi
    echo "Unpacking ${packages[*]} into $tools; no service is installed"
    mkdir -p "$tools"
    (cd "$tools" && apt-get download -qq "${packages[@]}" && for deb in *.deb; do dpkg-deb --extract "$deb" .; done)
    rm "$tools"/*.deb
    touch "$tools/unpacked"
fi

tests=$("${CARGO:-cargo}" test -p remit-sandbox --test it --no-run --message-format=json-render-diagnostics |
    sed -n 's/.*"executable":"\([^"]*\)".*/\1/p')
"${sudo[@]}" "$script" enclose "$tools" "$tests"
