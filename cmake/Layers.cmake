# Without optimisation most of a compilation is spent on library headers, so the Sanitize build parses them once.
function(tilestep_precompile_headers target)
  if(CMAKE_BUILD_TYPE STREQUAL Sanitize)
    target_precompile_headers(${target} PRIVATE <algorithm> <cmath> <functional> <map> <memory> <optional> <set> <span>
                              <string> <variant> <vector> <fmt/format.h> ${ARGN})
  endif()
endfunction()

# A static library of every .cc file under the current folder.
function(tilestep_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
  add_library(${name} STATIC ${sources})
  target_include_directories(${name} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
  target_compile_options(${name} PRIVATE ${TILESTEP_COMPILE_OPTIONS})
  target_link_libraries(${name} PUBLIC fmt::fmt)
  tilestep_precompile_headers(${name})
endfunction()

# Optimises the matching sources: for loops over elements, tiles or messages. They parse nothing, so the fuzzers need no
# trace of their comparisons, which would take most of a sanitized test's time.
function(tilestep_hot_sources)
  file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
  set_property(SOURCE ${sources} APPEND PROPERTY COMPILE_OPTIONS
               "$<$<CONFIG:Release>:-O3;-fno-math-errno;-fno-trapping-math>"
               "$<$<CONFIG:Sanitize>:-O1;-fno-sanitize=fuzzer-no-link>")
  set_property(SOURCE ${sources} PROPERTY SKIP_PRECOMPILE_HEADERS ON)
endfunction()

# Compiles a schema into `target`, whose sources then include "NAME.pb.h".
function(tilestep_add_proto target schema)
  cmake_path(ABSOLUTE_PATH schema)
  cmake_path(GET schema STEM name)
  cmake_path(GET schema PARENT_PATH folder)
  set(generated ${CMAKE_CURRENT_BINARY_DIR}/${name}.pb.cc ${CMAKE_CURRENT_BINARY_DIR}/${name}.pb.h)
  add_custom_command(
    OUTPUT ${generated}
    COMMAND protobuf::protoc --cpp_out=${CMAKE_CURRENT_BINARY_DIR} -I${folder} ${schema}
    DEPENDS ${schema})
  set_source_files_properties(${generated} PROPERTIES COMPILE_OPTIONS -w)
  target_sources(${target} PRIVATE ${generated})
  target_include_directories(${target} SYSTEM PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_BINARY_DIR}>)
  target_link_libraries(${target} PRIVATE protobuf::libprotobuf-lite)
endfunction()
