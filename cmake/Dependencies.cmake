# The libraries that come from the system. scripts/setup.sh installs them on Debian and Ubuntu.
find_package(Threads REQUIRED)
find_package(SQLite3)
find_package(OpenSSL)
find_package(ZLIB)
find_package(CLI11 CONFIG QUIET)
find_path(XXHASH_INCLUDE_DIR xxhash.h)
find_path(ASIO_INCLUDE_DIR asio.hpp)
find_library(ZSTD_LIBRARY zstd)
find_library(SNAPPY_LIBRARY snappy)
find_library(SIMDJSON_LIBRARY simdjson)
find_package(PkgConfig)
if(PKG_CONFIG_FOUND)
  pkg_check_modules(HTTPLIB IMPORTED_TARGET cpp-httplib)
  pkg_check_modules(EDIT IMPORTED_TARGET libedit)
  pkg_check_modules(LIBPQ IMPORTED_TARGET libpq)
endif()

foreach(found SQLite3_FOUND OPENSSL_FOUND ZLIB_FOUND CLI11_FOUND XXHASH_INCLUDE_DIR ZSTD_LIBRARY SIMDJSON_LIBRARY
              SNAPPY_LIBRARY HTTPLIB_FOUND EDIT_FOUND LIBPQ_FOUND ASIO_INCLUDE_DIR)
  if(NOT ${found})
    message(FATAL_ERROR "Deltaic needs pkg-config and the development packages of SQLite, OpenSSL, zlib, zstd, "
                        "Snappy, simdjson, xxHash, CLI11, Asio, cpp-httplib, libedit and libpq, but ${found} is not set. "
                        "On Debian or Ubuntu, run scripts/setup.sh.")
  endif()
endforeach()
include_directories(SYSTEM ${XXHASH_INCLUDE_DIR})
