# The libraries that come from the system. scripts/setup.sh installs them on Debian and Ubuntu.
find_package(Threads REQUIRED)
find_package(SQLite3)
find_package(CLI11 CONFIG QUIET)
find_path(XXHASH_INCLUDE_DIR xxhash.h)

if(NOT SQLite3_FOUND OR NOT CLI11_FOUND OR NOT XXHASH_INCLUDE_DIR)
  message(FATAL_ERROR "Deltaic needs the development packages of SQLite, xxHash and CLI11. On Debian or Ubuntu:\n"
                      "  apt-get install libsqlite3-dev libxxhash-dev libcli11-dev")
endif()
include_directories(SYSTEM ${XXHASH_INCLUDE_DIR})
