#!/bin/bash
# On Debian for x86-64: builds for 64-bit Arm, runs the C++ tests under qemu, and passes a store between the two.
set -euo pipefail
cd "$(dirname "$0")/.."
checkout=$PWD
root=$checkout/build/arm/root

# Debian's libraries for Arm are only unpacked, so the machine's own packages stay as they are.
if [ ! -d "$root" ]; then
  state=$checkout/build/arm/apt
  mkdir -p "$state"/{lists,archives}/partial
  touch "$state/status"
  apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)"
    -o Dir::State="$state" -o Dir::State::status="$state/status" -o Dir::Cache="$state")
  "${apt[@]}" update
  # shellcheck disable=SC2046
  "${apt[@]}" install --download-only --yes --no-install-recommends libc6-dev $(scripts/setup.sh libraries)
  for package in "$state"/archives/*.deb; do dpkg-deb --extract "$package" "$root.new"; done
  find "$root.new" -lname '/*' | while read -r link; do ln -sfnr "$root.new$(readlink "$link")" "$link"; done
  mv "$root.new" "$root"
fi

cmake --preset arm
cmake --build build/arm --target deltaic_cli deltaic_tests
under_qemu() { qemu-aarch64 -L "$root" "$checkout/build/arm/$1" "${@:2}"; }
under_qemu deltaic_tests --gtest_brief=1

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
on_arm() { under_qemu bin/deltaic "$@" --store "$work/store"; }
on_x86() { deltaic "$@" --store "$work/store"; }
on_x86 sql "$(cat tests/arm/store.sql)" >/dev/null
for turn in on_arm on_x86 on_arm; do
  $turn sql "CALL verify()" >/dev/null
  $turn sql "$(cat tests/arm/change.sql)" >/dev/null
  diff <(on_arm sql --format csv "$(cat tests/arm/read.sql)") <(on_x86 sql --format csv "$(cat tests/arm/read.sql)")
done
on_x86 sql "CALL verify()"
echo "Arm and x86 read and write the same store"
