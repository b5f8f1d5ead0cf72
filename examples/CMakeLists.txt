# Builds against an installed Deltaic: cmake -S examples -B build/examples -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.24)
project(deltaic_examples LANGUAGES CXX)

find_package(deltaic REQUIRED)
enable_testing()

foreach(example revenue builder connector)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE deltaic::deltaic)
  add_test(NAME ${example} COMMAND ${example})
  set_tests_properties(${example} PROPERTIES PASS_REGULAR_EXPRESSION "books,36.00")
endforeach()
