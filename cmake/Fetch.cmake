# Downloads packages into a cache outside the checkout, and unpacks them there.
if(DEFINED ENV{XDG_CACHE_HOME})
  set(cache $ENV{XDG_CACHE_HOME}/deltaic)
else()
  set(cache $ENV{HOME}/.cache/deltaic)
endif()
# For what has machine code.
set(binaries ${cache})
if(CMAKE_CROSSCOMPILING)
  string(APPEND binaries /${CMAKE_SYSTEM_PROCESSOR})
endif()

# Runs the command after `sha256` to download `archive` unless it is there, and checks its hash.
function(deltaic_download archive sha256)
  set(file ${cache}/dl/${archive})
  if(NOT EXISTS ${file})
    message(STATUS "Fetching ${archive} into ${cache}")
    file(MAKE_DIRECTORY ${cache}/dl)
    # When pip is building Deltaic, these variables hide pip itself.
    execute_process(COMMAND ${CMAKE_COMMAND} -E env --unset=PYTHONPATH --unset=PYTHONNOUSERSITE ${ARGN}
                    WORKING_DIRECTORY ${cache}/dl RESULT_VARIABLE failed OUTPUT_VARIABLE log ERROR_VARIABLE log)
    if(failed OR NOT EXISTS ${file})
      list(JOIN ARGN " " command)
      message(FATAL_ERROR "`${command}` failed. Install that tool.\n${log}")
    endif()
  endif()
  file(SHA256 ${file} actual)
  if(NOT actual STREQUAL sha256)
    file(REMOVE ${file})
    message(FATAL_ERROR "${archive} had the SHA-256 ${actual}, not ${sha256}. It was removed; try again.")
  endif()
endfunction()

# Moves one member of a downloaded archive to `target`, which appears whole or not at all.
function(deltaic_unpack archive member target)
  if(NOT EXISTS ${target})
    file(ARCHIVE_EXTRACT INPUT ${cache}/dl/${archive} DESTINATION ${cache}/unpacking PATTERNS ${member})
    cmake_path(GET target PARENT_PATH folder)
    file(MAKE_DIRECTORY ${folder})
    file(RENAME ${cache}/unpacking/${member} ${target})
    file(REMOVE_RECURSE ${cache}/unpacking)
  endif()
endfunction()
