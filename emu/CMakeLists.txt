tilestep_layer(tilestep_emu)
tilestep_hot_sources(device/layout.cc lower/exchange/*.cc lower/memory/allocator.cc lower/planner/*.cc
                     machine/compute_sets.cc machine/host_plan.cc machine/payload.cc vertices/*.cc)
target_link_libraries(tilestep_emu PUBLIC tilestep_ir tilestep_traces PRIVATE tilestep_platform Threads::Threads
                                                                    ${CMAKE_DL_LIBS})
target_include_directories(tilestep_emu PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_include_directories(tilestep_emu SYSTEM PRIVATE ${TOMLPLUSPLUS_INCLUDE_DIR})

# What a SystemC module needs. Debian's SystemC is built as C++17, and checks at link time that its users say the same.
add_library(tilestep_platform INTERFACE)
set_target_properties(tilestep_platform PROPERTIES EXPORT_NAME platform)
target_link_libraries(tilestep_platform INTERFACE ${SYSTEMC_LIBRARY} fmt::fmt)
target_compile_definitions(tilestep_platform INTERFACE SC_CPLUSPLUS=201703L)
target_compile_features(tilestep_platform INTERFACE cxx_std_20)

# The presets are compiled in, as {name, text} pairs.
set(presets "")
foreach(name mk1 mk2 c200 bow c600)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS target/presets/${name}.toml)
  file(READ target/presets/${name}.toml text)
  string(APPEND presets "{\"${name}\", R\"toml(${text})toml\"},\n")
endforeach()
file(CONFIGURE OUTPUT presets.inc CONTENT "${presets}" @ONLY)
