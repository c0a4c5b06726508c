#!/bin/sh
# Usage: system-packages.sh REQUIREMENT=DEBIAN_PACKAGE...
# Installs the package of each missing requirement, after printing the list.
# A requirement is a program on the PATH, or the absolute path of a file, which may be a pattern.
set -eu

is_installed() {
    # shellcheck disable=SC2086
    case "$1" in
        /*) ls -d $1 >/dev/null 2>&1 ;;
        *) command -v "$1" >/dev/null ;;
    esac
}

missing=""
for pair in "$@"; do
    is_installed "${pair%%=*}" || missing="$missing ${pair#*=}"
done
[ -n "$missing" ] || exit 0

if ! command -v apt-get >/dev/null; then
    echo "There is no apt-get here. Install your system's equivalent of:$missing" >&2
    exit 1
fi
sudo=""
[ "$(id -u)" = 0 ] || sudo="sudo"
echo "About to install system packages with ${sudo:+sudo }apt-get:$missing"
$sudo apt-get update -qq
# shellcheck disable=SC2086
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
