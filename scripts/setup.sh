#!/bin/sh
# Installs the system packages that the build needs on Debian and Ubuntu, and names them elsewhere.
set -eu

libraries="libsqlite3-dev libxxhash-dev libcli11-dev libgtest-dev libsimdjson-dev libssl-dev zlib1g-dev libzstd-dev
  libcpp-httplib-dev libbrotli-dev libedit-dev libasio-dev libpq-dev libsnappy-dev"
if [ "${1:-}" = libraries ]; then
  echo "$libraries"
  exit 0
fi

if ! command -v dpkg-query >/dev/null; then
  echo "Deltaic needs a C++20 compiler, CMake 3.24, Ninja, pkg-config, npm, Python 3.10 with pip, and the"
  echo "development packages of Python, SQLite, OpenSSL, zlib, zstd, simdjson, xxHash, CLI11, cpp-httplib, libedit,"
  echo "Asio, Snappy and libpq."
  echo "Its tests also need GoogleTest, Java 17, Maven, Chromium with its driver, PostgreSQL, and patchelf."
  exit 0
fi

missing=""
# With the argument "tests", also what runs PostgreSQL, a Kafka broker and a browser, and what packs a wheel.
test_tools=""
test_packages=""
[ "${1:-}" != tests ] || ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1 || test_packages=postgresql
[ "${1:-}" != tests ] || test_tools="javac:default-jdk-headless mvn:maven openssl:openssl chromium:chromium
  chromedriver:chromium-driver patchelf:patchelf"
# With "clang", the compiler that has the sanitizers and libFuzzer.
[ "${1:-}" != clang ] || missing=" clang-19 libclang-rt-19-dev llvm-19"
# With "arm", a cross compiler and an emulator.
[ "${1:-}" != arm ] || test_packages="g++-aarch64-linux-gnu qemu-user"
for package in $libraries $test_packages; do
  dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing="$missing $package"
done
# Tools count wherever they came from. npm only fetches DuckDB and librdkafka.
for tool in g++:g++ make:make cmake:cmake ninja:ninja-build ccache:ccache pkg-config:pkg-config npm:npm $test_tools; do
  command -v "${tool%:*}" >/dev/null || missing="$missing ${tool#*:}"
done
python3 -c 'import ensurepip, os, pip, sysconfig; os.stat(sysconfig.get_path("include") + "/Python.h")' 2>/dev/null ||
  missing="$missing python3-dev python3-pip python3-venv"
[ -n "$missing" ] || exit 0

echo "Installing:$missing"
sudo=""
[ "$(id -u)" -eq 0 ] || sudo=sudo
$sudo apt-get update -qq
# shellcheck disable=SC2086
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends $missing
