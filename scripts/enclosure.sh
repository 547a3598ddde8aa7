# shellcheck shell=bash
# Namespaces and cgroups for a test's daemons, so that they touch neither the machine's network nor what is installed
# there, and end with the test. A script sets `script` to its own path, defines `inside`, and runs itself as root with
# `enclose ARGS`. `inside` then gets ARGS, and a scratch folder in `state`.

hierarchies() { cut -d: -f2 /proc/self/cgroup; }

enclose() {
    groups=()
    state=$(mktemp -d /var/tmp/remit-enclosure.XXXXXX)
    trap 'rm -rf "$state"; for group in "${groups[@]}"; do find "$group" -depth -type d -delete; done' EXIT
    if [ -e /sys/fs/cgroup/cgroup.controllers ]; then
        groups=("/sys/fs/cgroup/remit-enclosure-$$")
        mkdir "${groups[0]}"
    else
        while IFS=: read -r _ hierarchy path; do
            [ -n "$hierarchy" ] || continue
            group=/sys/fs/cgroup/${hierarchy#name=}${path%/}/remit-enclosure-$$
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
            unshare --net --mount --pid --uts --ipc --cgroup --fork --kill-child --mount-proc "$script" furnish "$state" "$@"
    )
}

# Runs as the first process of the new namespaces.
furnish() {
    local hierarchy
    state=$1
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
    inside "${@:2}"
}

# Unpacks Debian packages into a folder, once.
unpack() {
    [ ! -e "$1/unpacked" ] || return 0
    echo "Unpacking ${*:2} into $1; no service is installed"
    mkdir -p "$1"
    (cd "$1" && apt-get download -qq "${@:2}" && for deb in *.deb; do dpkg-deb --extract "$deb" .; done)
    rm "$1"/*.deb
    touch "$1/unpacked"
}

# Fills a folder with BusyBox. With no C library and no bash, it shows that the helper needs nothing from an image.
busybox_tree() {
    mkdir -p "$1"/{bin,usr}
    cp /bin/busybox "$1/bin"
    chroot "$1" /bin/busybox --install -s /bin
}
