# The libraries that come from the system. scripts/setup.sh installs them on Debian and Ubuntu.
find_package(Threads REQUIRED)
find_package(SQLite3)
find_package(OpenSSL)
find_package(ZLIB)
find_package(CLI11 CONFIG QUIET)
find_path(XXHASH_INCLUDE_DIR xxhash.h)
find_library(ZSTD_LIBRARY zstd)
find_library(SIMDJSON_LIBRARY simdjson)

foreach(found SQLite3_FOUND OPENSSL_FOUND ZLIB_FOUND CLI11_FOUND XXHASH_INCLUDE_DIR ZSTD_LIBRARY SIMDJSON_LIBRARY)
  if(NOT ${found})
    message(FATAL_ERROR "Deltaic needs the development packages of SQLite, OpenSSL, zlib, zstd, simdjson, xxHash "
                        "and CLI11, but ${found} is not set. On Debian or Ubuntu, run scripts/setup.sh.")
  endif()
endforeach()
include_directories(SYSTEM ${XXHASH_INCLUDE_DIR})
