#!/bin/sh
# Builds a wheel that carries its shared libraries, into the given folder.
set -eu
checkout=$(cd "$(dirname "$0")/.." && pwd)
plain=$(mktemp -d)
trap 'rm -rf "$plain" "$checkout/build/wheel"' EXIT

# With the flags of the dev preset, in a folder beside its own, ccache has the library's objects already.
CXX=${CXX:-c++} python -m pip wheel --quiet --disable-pip-version-check --no-deps --wheel-dir "$plain" "$checkout" \
  --config-settings build-dir="$checkout/build/wheel" \
  --config-settings cmake.define.CMAKE_COMPILE_WARNING_AS_ERROR=ON
auditwheel repair --zip-compression-level 3 --wheel-dir "$1" "$plain"/*.whl 2>"$plain/log" || { cat "$plain/log"; exit 1; }
ls "$1"/*.whl
