cmake_minimum_required(VERSION 3.24)
project(deltaic VERSION 0.1.0 LANGUAGES CXX)

option(DELTAIC_TESTS "Build the C++ tests" OFF)
option(DELTAIC_PYTHON "Build the Python package" OFF)

include(cmake/Compiler.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Fetch.cmake)
include(cmake/DuckDB.cmake)
include(cmake/Kafka.cmake)
include(cmake/Layers.cmake)
include(cmake/Embed.cmake)
include(cmake/Page.cmake)

deltaic_layer(base Threads::Threads)
deltaic_layer(zset duckdb::duckdb)
target_precompile_headers(deltaic_zset PRIVATE ${DELTAIC_PRECOMPILED})
deltaic_layer(index)
deltaic_layer(store/files SQLite::SQLite3)
deltaic_layer(store/columns)
foreach(layer IN ITEMS
        store/catalog store/rows store/upkeep store/format_1
        sql plan operators
        connectors/contract connectors/formats connectors/stores connectors/avro
        connectors/files connectors/kafka connectors/postgres connectors/webhooks connectors/plugins
        views
        streams/host streams/sinks streams/sources
        shards
        database subscriptions
        frames/compiler frames/builder frames/chains
        jobs projects
        wire/protocol wire/catalog wire/sessions
        server)
  deltaic_layer(${layer})
endforeach()
target_link_libraries(deltaic_store_columns PRIVATE fsst)
target_link_libraries(deltaic_connectors_formats PRIVATE ${SIMDJSON_LIBRARY})
target_link_libraries(deltaic_connectors_avro PRIVATE ${SNAPPY_LIBRARY})
target_link_libraries(deltaic_connectors_kafka PRIVATE rdkafka::rdkafka)
target_link_libraries(deltaic_connectors_postgres PRIVATE PkgConfig::LIBPQ)
target_link_libraries(deltaic_connectors_stores PRIVATE PkgConfig::HTTPLIB)
target_link_libraries(deltaic_connectors_webhooks PRIVATE PkgConfig::HTTPLIB OpenSSL::Crypto)
target_compile_definitions(deltaic_shards PRIVATE DELTAIC_VERSION="${PROJECT_VERSION}")
target_link_libraries(deltaic_server PRIVATE PkgConfig::HTTPLIB OpenSSL::Crypto)
target_link_libraries(deltaic_wire_protocol PRIVATE OpenSSL::SSL)
target_include_directories(deltaic_wire_protocol SYSTEM PRIVATE ${ASIO_INCLUDE_DIR})
deltaic_embed(wire_catalog catalog_files.hpp kViewsSql src/wire/catalog/views.sql)
deltaic_embed(server page_files.hpp ${page_files})
get_property(layers GLOBAL PROPERTY DELTAIC_LAYERS)

add_library(deltaic SHARED)
add_library(deltaic::deltaic ALIAS deltaic)
target_link_libraries(deltaic PRIVATE ${layers})
# Another librdkafka or FSST in the same process, such as that of a Python client, must not meet ours.
target_link_options(deltaic PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:--exclude-libs,librdkafka.a:libfsst.a>)
target_compile_features(deltaic PUBLIC cxx_std_20)
target_include_directories(deltaic PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)

# The front doors see only the public headers.
file(GLOB cli_sources CONFIGURE_DEPENDS src/cli/*.cpp)
add_library(deltaic_commands OBJECT ${cli_sources})
target_link_libraries(deltaic_commands PUBLIC deltaic CLI11::CLI11 PkgConfig::EDIT Threads::Threads)
target_compile_definitions(deltaic_commands PRIVATE DELTAIC_VERSION="${PROJECT_VERSION}")
add_executable(deltaic_cli)
target_link_libraries(deltaic_cli PRIVATE deltaic_commands)
set_target_properties(deltaic_cli PROPERTIES OUTPUT_NAME deltaic RUNTIME_OUTPUT_DIRECTORY bin)

if(DELTAIC_PYTHON)
  include(cmake/Python.cmake)
endif()
include(cmake/Install.cmake)

if(DELTAIC_TESTS)
  find_package(GTest REQUIRED)
  file(GLOB_RECURSE tests CONFIGURE_DEPENDS tests/cpp/*.cpp)
  add_executable(deltaic_tests ${tests})
  target_include_directories(deltaic_tests PRIVATE tests/cpp)
  target_link_libraries(deltaic_tests PRIVATE ${layers} GTest::gtest GTest::gtest_main)
  target_precompile_headers(deltaic_tests PRIVATE ${DELTAIC_PRECOMPILED} <gtest/gtest.h>)
  # Test code is large and its speed does not matter.
  target_compile_options(deltaic_tests PRIVATE -O0)

  # A program of its own, because it replaces the C library's file calls. It sees only the public headers.
  file(GLOB torture CONFIGURE_DEPENDS tests/torture/*.cpp)
  add_executable(deltaic_torture ${torture})
  target_link_libraries(deltaic_torture PRIVATE deltaic GTest::gtest GTest::gtest_main)
  target_compile_options(deltaic_torture PRIVATE -O0)
  target_compile_definitions(deltaic_torture PRIVATE KEPT_STORES="${PROJECT_SOURCE_DIR}/tests/python/stores")
  set_target_properties(deltaic_torture PROPERTIES ENABLE_EXPORTS ON)
  set_source_files_properties(tests/torture/system_calls.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

  # Only Clang has libFuzzer. Other builds have the target too, so that clang-tidy sees its code.
  file(GLOB fuzzers CONFIGURE_DEPENDS tests/fuzz/*.cpp)
  add_executable(deltaic_fuzz EXCLUDE_FROM_ALL ${fuzzers})
  target_link_libraries(deltaic_fuzz PRIVATE ${layers})
  target_compile_options(deltaic_fuzz PRIVATE -O0)
  target_link_options(deltaic_fuzz PRIVATE -fsanitize=fuzzer)

  add_executable(duckdb_start bench/duckdb_start.cpp)
  target_link_libraries(duckdb_start PRIVATE duckdb::duckdb)
  set_target_properties(duckdb_start PROPERTIES RUNTIME_OUTPUT_DIRECTORY bin)
endif()
