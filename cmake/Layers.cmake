# One object library for each folder of src/. A layer's include path holds only itself and the layers it
# names, so including a header from a later layer does not compile.
function(deltaic_layer name)
  set(root ${PROJECT_BINARY_DIR}/layers/${name})
  file(MAKE_DIRECTORY ${root})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/src/${name} ${root}/${name} SYMBOLIC)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${name}/*.cpp)

  add_library(deltaic_${name} OBJECT ${sources})
  target_include_directories(deltaic_${name} PUBLIC ${root} ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(deltaic_${name} PUBLIC ${ARGN})
  set_property(GLOBAL APPEND PROPERTY DELTAIC_LAYERS deltaic_${name})
endfunction()
