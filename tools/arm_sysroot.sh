#!/usr/bin/env bash
# Unpacks Debian's arm64 Python into the folder $1, without root and without changing the machine's own packages.
set -euo pipefail
root=$1
state=$(mktemp -d)
trap 'rm -rf "$state"' EXIT
mkdir -p "$root" "$state/lists/partial" "$state/archives/partial"
touch "$state/status"

apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)"
  -o Dir::State="$state" -o Dir::State::status="$state/status" -o Dir::Cache="$state")
"${apt[@]}" update
"${apt[@]}" install --yes --download-only --no-install-recommends python3 libstdc++6
for package in "$state"/archives/*.deb; do
  dpkg --extract "$package" "$root"
done
