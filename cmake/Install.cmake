# Installs bin/, lib/ and include/ with a CMake package; in a wheel, inside the Python package.
# DuckDB's library goes in a folder of its own, where it cannot replace another copy.
include(CMakePackageConfigHelpers)
if(APPLE)
  set(origin @loader_path)
else()
  set(origin $ORIGIN)
endif()

set_target_properties(deltaic PROPERTIES INSTALL_RPATH ${origin}/deltaic)
install(TARGETS deltaic EXPORT deltaic LIBRARY DESTINATION lib INCLUDES DESTINATION include)
install(IMPORTED_RUNTIME_ARTIFACTS duckdb::duckdb LIBRARY DESTINATION lib/deltaic)
install(DIRECTORY include/deltaic DESTINATION include)
install(EXPORT deltaic NAMESPACE deltaic:: FILE deltaic-config.cmake DESTINATION lib/cmake/deltaic)
write_basic_package_version_file(deltaic-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/deltaic-config-version.cmake DESTINATION lib/cmake/deltaic)

# The licences of what is shipped inside ours.
install(FILES ${fetched}/LICENSE DESTINATION share/deltaic/licenses/duckdb)
install(DIRECTORY ${fetched}/third_party DESTINATION share/deltaic/licenses/duckdb FILES_MATCHING PATTERN LICENSE)
install(FILES ${dagre}/LICENSE DESTINATION share/deltaic/licenses/dagre)
install(FILES ${RDKAFKA_ROOT}/LICENSES.txt DESTINATION share/deltaic/licenses/librdkafka OPTIONAL)

set_target_properties(deltaic_cli PROPERTIES INSTALL_RPATH ${origin}/../lib)
install(TARGETS deltaic_cli RUNTIME DESTINATION bin)

if(SKBUILD)
  set_target_properties(deltaic_python deltaic_python_command PROPERTIES INSTALL_RPATH ${origin}/lib)
  install(TARGETS deltaic_python deltaic_python_command LIBRARY DESTINATION .)
endif()
