#!/usr/bin/env bash
# Builds a Debian package and prints its path. With an argument, it packs that binary and builds none.
set -euo pipefail
binary=${1:+$(realpath "$1")}
cd "$(dirname "$0")/.."
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
if [ -z "$binary" ]; then
    cargo build --locked --release -p remit-cli
    binary=$target/release/remit
fi

umask 022
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/root
install -D --strip "$binary" "$root/usr/bin/remit"
install -Dm644 deploy/remit.service "$root/usr/lib/systemd/system/remit.service"
install -Dm644 deploy/debian/apparmor "$root/usr/share/remit/apparmor"
install -Dm644 LICENSE "$root/usr/share/doc/remit/copyright"
install -m644 docs/*.md "$root/usr/share/doc/remit"
install -Dt "$root/DEBIAN" deploy/debian/{postinst,prerm}
mkdir -p "$root/etc/remit"
echo "# The service's settings. See /usr/share/doc/remit." >"$root/etc/remit/remit.toml"
echo "# The service's secrets, such as ANTHROPIC_API_KEY=..." | install -m600 /dev/stdin "$root/etc/remit/environment"
printf '/etc/remit/%s\n' remit.toml environment >"$root/DEBIAN/conffiles"

# dpkg-shlibdeps insists on a source package round it.
install -D /dev/null "$work/debian/control"
libraries=$(cd "$work" && dpkg-shlibdeps -O root/usr/bin/remit 2>/dev/null)
version=$("$binary" --version | cut -d' ' -f2)
architecture=$(dpkg --print-architecture)
cat >"$root/DEBIAN/control" <<END
Package: remit
Version: $version
Architecture: $architecture
Maintainer: The Remit authors
Section: devel
Priority: optional
Installed-Size: $(du -sk "$root" | cut -f1)
Depends: ${libraries#*=}, ca-certificates, git, passwd
Description: runs AI agents for people who must answer for them
 Each task runs in a sandbox, under a policy and a budget, and is on the record.
END
package=$target/debian/remit_${version}_$architecture.deb
mkdir -p "$target/debian"
dpkg-deb --root-owner-group -Zgzip --build "$root" "$package" >&2
echo "$package"
