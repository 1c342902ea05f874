# What find_package(Tilestep) finds.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(headers ${CMAKE_INSTALL_INCLUDEDIR}/tilestep)
set(config ${CMAKE_INSTALL_LIBDIR}/cmake/Tilestep)

install(DIRECTORY ../include/tilestep/ DESTINATION ${headers})
set(platform_headers emu/device/messages.h emu/lower/collectives/algorithm.h emu/lower/exchange/timetable.h
                     emu/lower/strategies.h emu/machine/platform.h ir/base/units.h)
foreach(header IN LISTS layer_headers platform_headers)
  cmake_path(GET header PARENT_PATH folder)
  install(FILES ${PROJECT_SOURCE_DIR}/${header} DESTINATION ${headers}/layers/${folder})
endforeach()

target_compile_features(tilestep PUBLIC cxx_std_20)
install(TARGETS tilestep tilestep_platform tilestep_emu tilestep_interp tilestep_traces tilestep_ir EXPORT TilestepTargets
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR} ${headers}/layers)
install(EXPORT TilestepTargets NAMESPACE Tilestep:: DESTINATION ${config})

write_basic_package_version_file(TilestepConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES TilestepConfig.cmake RunModelTest.cmake ${CMAKE_CURRENT_BINARY_DIR}/TilestepConfigVersion.cmake
        DESTINATION ${config})

if(TILESTEP_TESTS AND TILESTEP_PYTHON)
  # Never built here: it only tells clang-tidy and editors how the example compiles.
  add_library(cmake_example OBJECT EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/examples/cmake/layer_test.cc)
  target_link_libraries(cmake_example PRIVATE tilestep)
  # The Python tests load these.
  add_library(example_operators MODULE ${PROJECT_SOURCE_DIR}/examples/cmake/operators.cc)
  target_link_libraries(example_operators PRIVATE tilestep)
  add_library(example_modules MODULE ${PROJECT_SOURCE_DIR}/examples/platform/banked_dram.cc
                                     ${PROJECT_SOURCE_DIR}/examples/platform/strategies.cc)
  target_link_libraries(example_modules PRIVATE tilestep_platform)
  target_include_directories(example_modules PRIVATE ${PROJECT_SOURCE_DIR} ../include)

  set(prefix ${CMAKE_CURRENT_BINARY_DIR}/prefix)
  add_test(NAME package/install COMMAND ${CMAKE_COMMAND} --install ${PROJECT_BINARY_DIR} --prefix ${prefix})
  set_tests_properties(package/install PROPERTIES FIXTURES_SETUP installed)
  foreach(example cmake platform)
    add_test(
      NAME package/${example}
      COMMAND ${CMAKE_CTEST_COMMAND} --build-and-test ${PROJECT_SOURCE_DIR}/examples/${example}
              ${CMAKE_CURRENT_BINARY_DIR}/${example} --build-generator ${CMAKE_GENERATOR}
              --build-options -DCMAKE_PREFIX_PATH=${prefix} -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}
                              -DCMAKE_CXX_FLAGS=${CMAKE_CXX_FLAGS} -DPython_EXECUTABLE=${Python_EXECUTABLE}
                              "-DTILESTEP_COMMAND=${Python_EXECUTABLE}\;-m\;tilestep"
              --test-command ${CMAKE_CTEST_COMMAND} --output-on-failure)
    set_tests_properties(package/${example} PROPERTIES FIXTURES_REQUIRED installed TIMEOUT 600
                                                       ENVIRONMENT PYTHONPATH=${PROJECT_SOURCE_DIR}/bindings/python)
  endforeach()
endif()
