#!/usr/bin/env bash
# Functions for Debian's packages, which scripts/package and scripts/test-aarch64 source.

# install_packages PACKAGE...: installs those that this host lacks.
install_packages() {
  local as_root=()
  [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$@" 2>&1 | sort -u) == installed ]] && return
  echo "${0##*/}: installing $*" >&2
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends --no-upgrade "$@" >/dev/null
}

# unpack_arm64 ROOT PACKAGE...: unpacks Debian 12's arm64 packages and their dependencies into ROOT,
# without running any of them. ROOT/packages lists the files of each.
unpack_arm64() {
  local root=$1 apt=$1/apt deb link
  shift
  [[ $(cat "$root/unpacked" 2>/dev/null) == "$*" ]] && return
  echo "${0##*/}: unpacking Debian's arm64 packages into ${root#"$PWD"/}" >&2
  rm -rf "$root"
  mkdir -p "$apt"/{lists,archives}/partial "$root/packages"
  cat >"$apt/sources.list" <<EOF
deb http://deb.debian.org/debian bookworm main
deb http://deb.debian.org/debian-security bookworm-security main
EOF
  local options=(-qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
    -o "APT::Sandbox::User=$(id -un)" -o "Dir::State=$apt" -o Dir::State::status=/dev/null
    -o "Dir::Cache=$apt" -o "Dir::Etc::SourceList=$apt/sources.list" -o Dir::Etc::SourceParts=-
    -o Debug::NoLocking=true)
  apt-get "${options[@]}" update
  apt-get "${options[@]}" install --download-only --no-install-recommends "$@" >/dev/null
  for deb in "$apt"/archives/*.deb; do
    dpkg-deb --vextract "$deb" "$root" >"$root/packages/$(basename "$deb" _arm64.deb)"
  done
  find "$root" -type l -lname '/*' | while read -r link; do
    ln -sfnr "$root$(readlink "$link")" "$link"
  done
  rm -r "$apt"
  echo "$*" >"$root/unpacked"
}
