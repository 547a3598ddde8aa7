# shellcheck shell=sh
# Runs Chromium with the DevTools pipe on our input and output. $1 is the program, or empty to look for one.
program=$1
shift
for name in chromium-headless-shell /usr/lib/chromium/chromium chromium chromium-browser google-chrome; do
    [ -n "$program" ] || program=$(command -v "$name")
done
command -v "$program" >/dev/null || exit 127

# What Chromium fetches for itself gets no proxy, and so no network. Only pages are given one.
unset http_proxy https_proxy HTTP_PROXY HTTPS_PROXY
HOME=$(mktemp -d /tmp/browser.XXXXXX) || exit
export HOME
exec "$program" --user-data-dir="$HOME/profile" "$@" 3<&0 4>&1 </dev/null >&2
