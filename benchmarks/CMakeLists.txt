# The measurements that need more of the machine than Python reaches. `./dev bench` runs them.
foreach(name microbenchmark phases warm_run)
  add_executable(${name} ${name}.cc)
  target_compile_options(${name} PRIVATE ${TILESTEP_COMPILE_OPTIONS})
  target_link_libraries(${name} PRIVATE tilestep)
endforeach()
