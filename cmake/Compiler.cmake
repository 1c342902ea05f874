set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
# Nearly all run time is spent in the few files that ask for -O3 themselves; -O1 builds the rest much sooner.
set(CMAKE_CXX_FLAGS_RELEASE "-O1 -DNDEBUG")
# One Clang build serves the sanitized tests and the fuzzers. Optimising it would take longer than running the tests.
set(CMAKE_CXX_FLAGS_SANITIZE "-O0 -gline-tables-only -D_GLIBCXX_ASSERTIONS \
-fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all")
# Programs that never simulate must drop SystemC, which wants an sc_main. Debian's GCC does that unasked.
set(CMAKE_EXE_LINKER_FLAGS_SANITIZE -Wl,--as-needed)

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # With relative paths, every checkout shares one cache.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${CCACHE})
endif()

# Contraction into fused multiply-adds would make results depend on the host and on what was inlined.
set(TILESTEP_COMPILE_OPTIONS -ffp-contract=off -Wall -Wextra -Wshadow -Wno-missing-field-initializers)
if(TILESTEP_WERROR)
  list(APPEND TILESTEP_COMPILE_OPTIONS -Werror)
endif()
