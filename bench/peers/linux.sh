#!/usr/bin/env bash
# Makes Debian's Linux source into a git repository in the cache, unless it is there, and prints its folder.
set -euo pipefail
. "$(dirname "$0")/../../scripts/lib.sh"

command -v rg >/dev/null || apt_install ripgrep >&2
folder=$CACHE/linux
if [ ! -d "$folder" ]; then
    apt-cache show linux-source >/dev/null 2>&1 || apt_install xz-utils >&2
    package=$(apt-cache depends linux-source | grep -om 1 'linux-source-[0-9.]*')
    echo "Unpacking $package into $folder" >&2
    rm -rf "$folder.part" && mkdir -p "$folder.part/linux" && cd "$folder.part"
    apt-get download -qq "$package" >&2
    dpkg-deb --fsys-tarfile ./*.deb | tar -xO --wildcards '*/linux-source-*.tar.xz' | tar -xJ --strip-components 1 -C linux
    cd linux
    # Debian's packaging ignores everything but itself.
    sed -i '/^\/\*$/d' .gitignore
    git init -q && git config gc.auto 0
    git -c core.compression=1 -c core.bigFileThreshold=0 add -Af
    git -c user.name=Bench -c user.email=bench@example.com commit -qm "$package"
    cd "$CACHE" && mv "$folder.part/linux" "$folder" && rm -r "$folder.part"
fi
echo "$folder"
