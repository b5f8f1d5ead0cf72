#!/bin/sh
# Checks `cmake --install` with the examples, and the wheel in a clean environment, from outside the checkout.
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

"$checkout/scripts/build_wheel.sh" "$scratch/dist"
python3 -m venv venv
venv/bin/pip install --quiet --disable-pip-version-check dist/*.whl
package=$(echo venv/lib/python*/site-packages/deltaic)
borrowed=$(ldd "$package/bin/deltaic" "$package"/*.so | grep '=>' | grep -v "$scratch/venv" |
  grep -Ev 'lib(c|m|dl|rt|resolv|pthread|z|gcc_s|stdc\+\+)\.so' || true)
[ -z "$borrowed" ] || { echo "The wheel does not carry:$borrowed"; exit 1; }
venv/bin/python -c 'import deltaic; assert deltaic.open().sql("SELECT 6 * 7").arrow()[0].to_pylist() == [42]'
venv/bin/deltaic demo
venv/bin/deltaic demo shop
cd shop
../venv/bin/deltaic run pipeline.py
