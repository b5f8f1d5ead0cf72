# Flags for every target, and what makes rebuilding quick: ccache and a precompiled header.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
string(REPLACE -O3 -O2 CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release)
endif()
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  # A fused multiply and add rounds otherwise than on x86, where the store may have been written.
  add_compile_options(-ffp-contract=off -Wno-psabi)
endif()

# Each target is compiled as one unit, which takes a third of the time: DuckDB's templates are instantiated once.
# So private names must differ within a layer. -DCMAKE_UNITY_BUILD=OFF suits work on a single file.
set(CMAKE_UNITY_BUILD ON CACHE BOOL "Compile each target as one unit")
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0 CACHE STRING "How many files make one unit; 0 is all")

# Relative paths let checkouts and build folders share one cache.
find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER
      env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1 CCACHE_DEPEND=1
      CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime ${CCACHE})
endif()

# CMake would name precompiled.hpp by its absolute path, which defeats that sharing. So list what it includes.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/precompiled.hpp)
file(STRINGS ${CMAKE_CURRENT_LIST_DIR}/precompiled.hpp DELTAIC_PRECOMPILED REGEX "^#include")
list(TRANSFORM DELTAIC_PRECOMPILED REPLACE "^#include " "")
