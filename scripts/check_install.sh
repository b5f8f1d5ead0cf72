#!/bin/sh
# Checks `cmake --install` with the examples, and `pip install .`, from outside the checkout.
set -eu
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
unset PYTHONPATH
cd "$scratch"

cmake --install "$checkout/build/dev" --prefix prefix >/dev/null
prefix/bin/deltaic --version
cmake -S "$checkout/examples" -B examples -G Ninja -DCMAKE_PREFIX_PATH="$scratch/prefix" >/dev/null
cmake --build examples
ctest --test-dir examples --output-on-failure

# With the flags of the dev preset, in a folder beside its own, ccache has the library's objects already.
python3 -m venv venv
CXX=${CXX:-c++} venv/bin/pip install --quiet --disable-pip-version-check "$checkout" \
  --config-settings build-dir="$checkout/build/wheel" \
  --config-settings cmake.define.CMAKE_COMPILE_WARNING_AS_ERROR=ON
rm -rf "$checkout/build/wheel"
venv/bin/python -c 'import deltaic; assert deltaic.open().sql("SELECT 6 * 7").arrow()[0].to_pylist() == [42]'
venv/bin/deltaic demo shop
venv/bin/deltaic run shop/pipeline.py
