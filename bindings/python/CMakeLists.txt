tilestep_python_package_dir(nanobind nanobind_dir)
find_package(nanobind CONFIG REQUIRED PATHS ${nanobind_dir}/cmake NO_DEFAULT_PATH)

file(GLOB sources CONFIGURE_DEPENDS native/*.cc)
nanobind_add_module(_core NB_SUPPRESS_WARNINGS NOMINSIZE NOSTRIP ${sources})
target_compile_options(_core PRIVATE ${TILESTEP_COMPILE_OPTIONS})
target_link_libraries(_core PRIVATE tilestep ${CMAKE_DL_LIBS})

if(SKBUILD)
  set(package ${CMAKE_CURRENT_BINARY_DIR})
  install(TARGETS _core LIBRARY DESTINATION tilestep COMPONENT python)
  install(FILES ${package}/_core.pyi DESTINATION tilestep COMPONENT python)
  # The package only links to the viewer, and a wheel holds no links.
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/traces/viewer DESTINATION tilestep/profile COMPONENT python)
else()
  # In a checkout the extension and its type stubs sit beside the Python sources.
  set(package ${CMAKE_CURRENT_SOURCE_DIR}/tilestep)
endif()
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
nanobind_add_stub(core_stubs MODULE _core OUTPUT ${package}/_core.pyi PYTHON_PATH ${package} DEPENDS _core)
