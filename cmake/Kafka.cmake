# Defines the target rdkafka::rdkafka. Debian's librdkafka is too old to tell a topic from one that was created
# again, so this builds a static one, once, from the source that its makers ship in their npm package.
set(RDKAFKA_VERSION 2.16.0)
set(rdkafka_package_version 1.11.1)
set(rdkafka_sha256 9cd471605c9704625581c3b71d56d0d2af20793ef0d51a9a79549b654332716b)
set(RDKAFKA_ROOT "$ENV{RDKAFKA_ROOT}" CACHE PATH "A librdkafka of version 2.3 or later: a folder with lib/ and include/")

function(rdkafka_run source)
  execute_process(COMMAND ${CMAKE_COMMAND} -E env --unset=MAKEFLAGS ${ARGN} WORKING_DIRECTORY ${source}
                  RESULT_VARIABLE failed OUTPUT_VARIABLE log ERROR_VARIABLE log)
  if(failed)
    message(FATAL_ERROR "librdkafka did not build. Mend the cause, or set RDKAFKA_ROOT.\n${log}")
  endif()
endfunction()

function(rdkafka_build root)
  set(archive confluentinc-kafka-javascript-${rdkafka_package_version}.tgz)
  set(source ${root}-source)
  deltaic_download(${archive} ${rdkafka_sha256} npm pack @confluentinc/kafka-javascript@${rdkafka_package_version})
  file(REMOVE_RECURSE ${source})
  deltaic_unpack(${archive} package/deps/librdkafka ${source})
  message(STATUS "Building librdkafka ${RDKAFKA_VERSION}, which takes about a minute")
  cmake_host_system_information(RESULT cores QUERY NUMBER_OF_LOGICAL_CORES)
  rdkafka_run(${source} ./configure --no-download --disable-curl --disable-gssapi --disable-lz4-ext
              --disable-debug-symbols --enable-ssl --enable-zlib --enable-zstd)
  rdkafka_run(${source} make -j${cores} -C src librdkafka.a)
  file(COPY ${source}/src/rdkafka.h DESTINATION ${root}/include/librdkafka)
  file(COPY ${source}/LICENSES.txt DESTINATION ${root})
  file(MAKE_DIRECTORY ${root}/lib)
  file(RENAME ${source}/src/librdkafka.a ${root}/lib/librdkafka.a)
  file(REMOVE_RECURSE ${source})
endfunction()

if(NOT RDKAFKA_ROOT)
  set(RDKAFKA_ROOT ${cache}/librdkafka-${RDKAFKA_VERSION})
  file(LOCK ${RDKAFKA_ROOT}.lock)
  if(NOT EXISTS ${RDKAFKA_ROOT}/lib/librdkafka.a)
    rdkafka_build(${RDKAFKA_ROOT})
  endif()
  file(LOCK ${RDKAFKA_ROOT}.lock RELEASE)
endif()
find_library(rdkafka_library rdkafka PATHS ${RDKAFKA_ROOT}/lib NO_DEFAULT_PATH NO_CACHE REQUIRED)

add_library(rdkafka::rdkafka UNKNOWN IMPORTED)
set_target_properties(rdkafka::rdkafka PROPERTIES IMPORTED_LOCATION ${rdkafka_library}
                                                  INTERFACE_INCLUDE_DIRECTORIES ${RDKAFKA_ROOT}/include)
target_link_libraries(rdkafka::rdkafka INTERFACE OpenSSL::SSL ZLIB::ZLIB ${ZSTD_LIBRARY} ${CMAKE_DL_LIBS})
