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
# After a failed load it would probe Google's hosts through the page's proxy, and it would connect ahead of need.
mkdir -p "$HOME/profile/Default"
echo '{"alternate_error_pages":{"enabled":false},"net":{"network_prediction_options":2}}' >"$HOME/profile/Default/Preferences"
exec "$program" --user-data-dir="$HOME/profile" "$@" 3<&0 4>&1 </dev/null >&2
