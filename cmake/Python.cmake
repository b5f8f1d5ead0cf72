# The extension module, and an importable copy of the package in python/ of the build folder.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB binding_sources CONFIGURE_DEPENDS src/python/*.cpp)
nanobind_add_module(deltaic_python NB_SUPPRESS_WARNINGS ${binding_sources})
target_link_libraries(deltaic_python PRIVATE deltaic)
target_compile_definitions(deltaic_python PRIVATE DELTAIC_VERSION="${PROJECT_VERSION}")

set(package ${PROJECT_BINARY_DIR}/python/deltaic)
set_target_properties(deltaic_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})

# The package's `deltaic` command runs inside Python, which has the connectors.
add_library(deltaic_python_command MODULE)
target_link_libraries(deltaic_python_command PRIVATE deltaic_commands)
set_target_properties(deltaic_python_command PROPERTIES OUTPUT_NAME command LIBRARY_OUTPUT_DIRECTORY ${package})
add_dependencies(deltaic_python deltaic_python_command)

file(MAKE_DIRECTORY ${package})
file(CREATE_LINK ${PROJECT_BINARY_DIR}/bin ${package}/bin SYMBOLIC)
file(GLOB modules CONFIGURE_DEPENDS python/deltaic/*.py*)
foreach(module ${modules})
  cmake_path(GET module FILENAME name)
  file(CREATE_LINK ${module} ${package}/${name} SYMBOLIC)
endforeach()
