#!/usr/bin/env bash
# The Dockerfile and the Compose file on a real Docker daemon, and the Debian package's service under a real systemd,
# in an enclosure. It uses no image registry: the images that the files name are stand-ins, which are made here.
# Needs Debian, micromamba, PostgreSQL's programs, and root or sudo.
#
# REMIT_TEST_BINARY names the binary, in place of an unoptimised build. REMIT_TEST_DEPLOY chooses: compose service.
set -euo pipefail
script=$(realpath "$0")
cd "$(dirname "$script")/../.."
. scripts/lib.sh
. scripts/enclosure.sh

expect() {
    if [[ $3 != *"$2"* ]]; then
        echo "FAIL: $1: expected \"$2\" in: $3"
        exit 1
    fi
    echo "ok: $1"
}

eventually() {
    timeout 300 bash -c 'until "$@" >/dev/null 2>&1; do sleep 0.5; done' - "$@" && return
    echo "Gave up waiting for: $*"
    return 1
}

# The name under which the Dockerfile or the Compose file asks for an image.
named() { grep -ohE "[a-z0-9./]+/$1:[a-z0-9.-]+" deploy/Dockerfile deploy/compose.yaml; }

import() { tar -C "$state/$1" -c . | docker import "${@:2}" - "$(named "$1")" >/dev/null; }

make_stand_ins() {
    local file
    docker import "$tools/debian.tar" "$(named debian)" >/dev/null

    busybox_tree "$state/kubectl"
    touch "$state/kubectl/bin/kubectl"
    import kubectl

    # Its cargo compiles nothing: given the right command and the sources, it hands over the ready binary.
    busybox_tree "$state/rust"
    install --strip "$binary" "$state/rust/remit"
    install /dev/stdin "$state/rust/bin/cargo" <<'END'
#!/bin/sh -e
[ "$*" = "build --locked --release -p remit-cli" ]
ls Cargo.lock .cargo/config.toml bench/Cargo.toml crates/remit-cli/src/main.rs
[ ! -e deploy/.env ]
mkdir -p target/release
cp /remit target/release
END
    import rust

    # This machine's PostgreSQL, which takes its user and password as the official image does.
    busybox_tree "$state/postgres"
    ldd "$postgres"/{initdb,postgres,pg_isready} | grep -oE '/[^ :]+' | sort -u | while read -r file; do
        cp --parents --dereference "$file" "$state/postgres"
    done
    cp --parents -r /usr/share/{postgresql,zoneinfo} "${postgres%/bin}"/lib/*.so "$state/postgres"
    mkdir -p "$state"/postgres/{etc,tmp,var/run/postgresql,var/lib/postgresql/data}
    chown 999 "$state"/postgres/{tmp,var/run/postgresql,var/lib/postgresql/data}
    echo postgres:x:999:999::/:/bin/sh >"$state/postgres/etc/passwd"
    install /dev/stdin "$state/postgres/start" <<'END'
#!/bin/sh -e
export PGDATA=/var/lib/postgresql/data
if [ ! -e $PGDATA/PG_VERSION ]; then
    echo "${POSTGRES_PASSWORD:?}" >/tmp/password
    initdb --username "$POSTGRES_USER" --pwfile /tmp/password --encoding UTF8 --no-sync
    echo "CREATE DATABASE $POSTGRES_USER" | postgres --single postgres
    echo "host all all all scram-sha-256" >>$PGDATA/pg_hba.conf
fi
exec postgres -c 'listen_addresses=*'
END
    import postgres --change "ENV PATH=$postgres:/bin" --change "USER 999" --change 'CMD ["/start"]'
}

# Has the server run the demo's test in a sandbox of its own, on the files that the demo left. Each test defines `api`.
passes_a_check() {
    local task
    task=$(api /v1/tasks | grep -oE 'tsk_[0-9a-f]+' | sed -n 1p)
    expect "$1" '"passed":true' "$(api "/v1/tasks/$task/check" --json '{"command": "sh test.sh"}')"
}

test_compose() {
    local name
    mkdir "$state/checkout"
    tar -C "$state/checkout" -xf "$sources"
    cd "$state/checkout/deploy"
    expect "Compose wants its secrets" "set it in deploy/.env" "$(docker-compose config 2>&1 || true)"
    for name in POSTGRES_PASSWORD REMIT_SEALING_KEY REMIT_OWNER_TOKEN REMIT_ADMIN_TOKEN; do
        echo "$name=$(openssl rand -hex 32)"
    done >.env
    api() { curl -sS -H "Authorization: Bearer $(sed -n 's/^REMIT_OWNER_TOKEN=//p' .env)" "http://127.0.0.1:7878$1" "${@:2}"; }
    up() { docker-compose up --detach --wait >"$state/up.log" 2>&1 || { cat "$state/up.log"; docker-compose logs; exit 1; }; }

    up
    expect "the demo runs in the image" "done after" "$(docker-compose exec -T remit remit demo --yes 2>&1)"
    passes_a_check "the server in the container makes sandboxes"
    docker-compose stop remit
    expect "it stops cleanly" "Exited (0)" "$(docker-compose ps --all remit)"
    docker-compose down
    up
    passes_a_check "a task and its files outlive the containers"
    docker-compose down --volumes
    cd "$OLDPWD"
}

test_service() {
    mkdir "$state/host"
    cp "$package" "$state/host/remit.deb"
    # It boots only the journal, and so runs none of the units that set up a machine. A sandbox can mount /proc only
    # where a whole one is in sight, and Docker covers parts of its own.
    docker build --quiet --tag host --file - "$state/host" <<END >/dev/null
FROM $(named debian)
RUN apt-get update && apt-get install -y --no-install-recommends curl systemd \
    && rm -r /lib/systemd/system/*.wants /etc/systemd/system/*.wants
COPY remit.deb /
ENV container=docker
CMD mount -t proc none /mnt \
    && for mount in \$(findmnt -rnt cgroup,cgroup2 -o TARGET); do mount -o remount,bind,rw \$mount; done \
    && exec /lib/systemd/systemd --unit=systemd-journald.service
END
    docker run --detach --name host --network none --cgroupns private --tmpfs /run --volume /var/lib/remit \
        --cap-add SYS_ADMIN --security-opt seccomp=unconfined --security-opt apparmor=unconfined host >/dev/null
    host() { docker exec host "$@"; }
    api() { host curl -sS -H "Authorization: Bearer $(host cat /var/lib/remit/token)" "http://127.0.0.1:7878$1" "${@:2}"; }
    ready() { eventually docker exec host curl -f http://127.0.0.1:7878/readyz || { host journalctl; exit 1; }; }
    show() { host systemctl show remit --value --property "$1"; }

    eventually docker exec host systemctl is-active systemd-journald
    host apt-get install -y -qq --no-install-recommends /remit.deb >/dev/null
    expect "the service stays off" inactive "$(show ActiveState)"
    host systemctl enable --now remit
    ready
    expect "the demo runs as the service's user" "done after" \
        "$(host runuser -u remit -- remit demo --yes --data /var/lib/remit 2>&1)"
    passes_a_check "the service makes sandboxes"

    host systemctl kill --signal KILL remit
    eventually docker exec host sh -c 'systemctl show remit | grep -x NRestarts=1'
    ready
    passes_a_check "it comes back after a crash"
    host systemctl stop remit
    expect "it stops cleanly" "success 0" "$(show Result) $(show ExecMainStatus)"
    expect "its log is in the journal" "finishing the calls" "$(host journalctl --unit remit)"
    expect "the sign-in link is not" none "$(host journalctl | grep "Open the console" || echo none)"
    host systemctl start remit
    host dpkg --remove remit
    expect "removing the package stops it" inactive "$(show ActiveState)"
    expect "and leaves the data" remit.db "$(host ls /var/lib/remit)"
}

inside() {
    tools=$1 binary=$2 package=$3 sources=$4 postgres=$5
    export PATH=$tools/compose/bin:$tools/usr/bin:$tools/usr/sbin:$PATH DOCKER_HOST=unix:///run/docker.sock DOCKER_BUILDKIT=0
    export COMPOSE_PROGRESS=quiet
    dockerd --data-root "$state/data" >"$state/log" 2>&1 &
    eventually docker info || { cat "$state/log"; exit 1; }
    make_stand_ins
    for part in ${6:-compose service}; do "test_$part"; done
}

# A minimal Debian, whose apt has the further packages that the tests install in a folder of its own.
make_debian() {
    local root=$1/debian
    rm -rf "$root"
    debootstrap --variant=minbase "$(. /etc/os-release && echo "$VERSION_CODENAME")" "$root" >/dev/null
    rm "$root"/var/cache/apt/archives/*.deb
    mkdir -p "$root/packages/partial"
    apt-get install -qq --download-only --no-install-recommends -o Dir::State::status="$root/var/lib/dpkg/status" \
        -o Dir::Cache::archives="$root/packages" ca-certificates curl git systemd
    (cd "$root/packages" && dpkg-scanpackages . >Packages)
    echo "deb [trusted=yes] file:/packages ./" >"$root/etc/apt/sources.list"
    tar -C "$root" -cf "$root.part" .
    mv "$root.part" "$root.tar"
    rm -rf "$root"
}

if [ $# -gt 0 ]; then
    "$@"
    exit
fi

sudo=()
[ "$(id -u)" = 0 ] || sudo=(sudo)
needed=(busybox-static curl debootstrap dpkg-dev iptables libdevmapper1.02.1 libseccomp2)
dpkg -s "${needed[@]}" >/dev/null 2>&1 || apt_install "${needed[@]}"
tools=$CACHE/deploy
packages=(docker.io containerd runc tini)
if apt-cache show docker-cli 2>/dev/null | grep -q '^Version'; then packages+=(docker-cli); fi
unpack "$tools" "${packages[@]}"
ln -sf tini-static "$tools/usr/bin/docker-init"
# Later versions no longer speak to Debian 12's daemon.
[ -d "$tools/compose" ] || micromamba create --quiet --yes --prefix "$tools/compose" --channel conda-forge docker-compose=2
[ -e "$tools/debian.tar" ] || "${sudo[@]}" unshare --mount "$script" make_debian "$tools"

[ -n "${REMIT_TEST_BINARY:-}" ] || "${CARGO:-cargo}" build --locked
binary=$(realpath "${REMIT_TEST_BINARY:-${CARGO_TARGET_DIR:-target}/debug/remit}")
package=$(scripts/build-deb.sh "$binary")
postgres=$(dirname "$(realpath "$(postgres_bin)/initdb")")
git ls-files -z | tar --null -T - -cf "$tools/sources.tar"
"${sudo[@]}" "$script" enclose "$tools" "$binary" "$package" "$tools/sources.tar" "$postgres" "${REMIT_TEST_DEPLOY:-}"
