# Defines the target duckdb::duckdb. Compiling DuckDB takes too long, so this fetches the two packages in
# which its makers publish the source and the library. DUCKDB_ROOT names a build of your own instead of the second.
set(DUCKDB_VERSION 2.0.0)
set(duckdb_source_sha256 09de511ef0dc76a5213e8d3d87a8b89bb4d3e8a6fe73a9f60dc001269946b44f)
set(duckdb_Linux_x86_64 linux-x64 2f9b6e86ad150db10be37ba9488840ef80d13e5bc19cc9c38a67f0969ef3e556)
set(duckdb_Linux_aarch64 linux-arm64 7beb1a3497a24a5ae4de0fbd530d369ef32c557e64fef2ccf332ae4e1308a2d5)

set(DUCKDB_ROOT "$ENV{DUCKDB_ROOT}" CACHE PATH "A build of DuckDB ${DUCKDB_VERSION}: a folder with lib/ and include/")
set(duckdb_library ${CMAKE_SHARED_LIBRARY_PREFIX}duckdb${CMAKE_SHARED_LIBRARY_SUFFIX})

function(duckdb_fetch_library root)
  set(package ${duckdb_${CMAKE_SYSTEM_NAME}_${CMAKE_SYSTEM_PROCESSOR}})
  if(NOT package)
    message(FATAL_ERROR "No DuckDB library is pinned for ${CMAKE_SYSTEM_NAME} on ${CMAKE_SYSTEM_PROCESSOR}. Build "
                        "DuckDB ${DUCKDB_VERSION} with ICU, JSON and Parquet, and set DUCKDB_ROOT.")
  endif()
  list(POP_FRONT package platform sha256)
  set(archive duckdb-node-bindings-${platform}-${DUCKDB_VERSION}-r.1.tgz)
  deltaic_download(${archive} ${sha256} npm pack @duckdb/node-bindings-${platform}@${DUCKDB_VERSION}-r.1)
  deltaic_unpack(${archive} package/${duckdb_library} ${root}/lib/${duckdb_library})
endfunction()

# The headers; FSST, which the library does not export; the licences; and the TPC query texts that the tests read.
function(duckdb_fetch_source root)
  set(archive duckdb-${DUCKDB_VERSION}.tar.gz)
  set(source duckdb-${DUCKDB_VERSION}/external/duckdb)
  deltaic_download(${archive} ${duckdb_source_sha256}
                  python3 -m pip download --no-deps --no-binary duckdb duckdb==${DUCKDB_VERSION})
  deltaic_unpack(${archive} ${source}/src/include ${root}/include)
  deltaic_unpack(${archive} ${source}/extension/tpch/dbgen/queries ${root}/queries/tpch)
  deltaic_unpack(${archive} ${source}/extension/tpcds/dsdgen/queries ${root}/queries/tpcds)
  deltaic_unpack(${archive} ${source}/third_party ${root}/third_party)
  deltaic_unpack(${archive} ${source}/LICENSE ${root}/LICENSE)
endfunction()

set(fetched ${cache}/duckdb-${DUCKDB_VERSION})
file(LOCK ${cache} DIRECTORY)
if(NOT EXISTS ${fetched}/LICENSE)
  duckdb_fetch_source(${fetched})
endif()
set(duckdb_headers ${DUCKDB_ROOT}/include)
if(NOT DUCKDB_ROOT)
  set(duckdb_headers ${fetched}/include)
  set(DUCKDB_ROOT ${binaries}/duckdb-${DUCKDB_VERSION})
  if(NOT EXISTS ${DUCKDB_ROOT}/lib/${duckdb_library})
    duckdb_fetch_library(${DUCKDB_ROOT})
  endif()
endif()
file(LOCK ${cache} DIRECTORY RELEASE)
file(CREATE_LINK ${fetched}/queries ${PROJECT_BINARY_DIR}/queries SYMBOLIC)
if(NOT EXISTS ${DUCKDB_ROOT}/lib/${duckdb_library} OR NOT EXISTS ${duckdb_headers}/duckdb.hpp)
  message(FATAL_ERROR "DUCKDB_ROOT (${DUCKDB_ROOT}) must hold lib/${duckdb_library} and include/duckdb.hpp")
endif()

add_library(duckdb::duckdb SHARED IMPORTED)
set_target_properties(duckdb::duckdb PROPERTIES IMPORTED_LOCATION ${DUCKDB_ROOT}/lib/${duckdb_library}
                                                INTERFACE_INCLUDE_DIRECTORIES ${duckdb_headers})
if(CMAKE_CROSSCOMPILING)
  # Such a linker looks for what our library needs only within its own root.
  add_link_options(LINKER:-rpath-link,${DUCKDB_ROOT}/lib)
endif()

add_library(fsst STATIC ${fetched}/third_party/fsst/libfsst.cpp)
target_include_directories(fsst SYSTEM PUBLIC ${fetched}/third_party/fsst)
target_link_libraries(fsst PRIVATE duckdb::duckdb)
# It is not our code, and it reads at any alignment on purpose.
target_compile_options(fsst PRIVATE -w -fno-sanitize=undefined)
