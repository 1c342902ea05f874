find_package(Threads REQUIRED)
find_package(fmt QUIET)
find_package(Eigen3 3.4 QUIET NO_MODULE)
find_package(Protobuf QUIET)
find_path(TOMLPLUSPLUS_INCLUDE_DIR toml++/toml.h)
find_library(SYSTEMC_LIBRARY systemc)

# Takes pairs of a variable and a Debian package. Stops with one command that installs all whose variable is false.
function(tilestep_require)
  while(ARGN)
    list(POP_FRONT ARGN found package)
    if(NOT ${found})
      string(APPEND missing_packages " ${package}")
    endif()
  endwhile()
  if(missing_packages)
    message(FATAL_ERROR "Tilestep needs more system packages. On Debian or Ubuntu:\n  apt-get install${missing_packages}")
  endif()
endfunction()

tilestep_require(
  fmt_FOUND libfmt-dev
  Eigen3_FOUND libeigen3-dev
  Protobuf_FOUND libprotobuf-dev
  Protobuf_PROTOC_EXECUTABLE protobuf-compiler
  TOMLPLUSPLUS_INCLUDE_DIR libtomlplusplus-dev
  SYSTEMC_LIBRARY libsystemc-dev)

# ONNX's schema and nanobind come from Python packages.
if(NOT Python_EXECUTABLE AND EXISTS ${PROJECT_SOURCE_DIR}/.venv/bin/python)
  file(REAL_PATH ${PROJECT_SOURCE_DIR}/.venv venv)
  set(Python_EXECUTABLE ${venv}/bin/python)
endif()
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter OPTIONAL_COMPONENTS Development.Module)
if(TILESTEP_PYTHON)
  tilestep_require(Python_Development.Module_FOUND python3-dev)
endif()

# Sets `result` to the folder of an installed Python package.
function(tilestep_python_package_dir package result)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c "import importlib.util as u; print(u.find_spec('${package}').submodule_search_locations[0])"
    OUTPUT_VARIABLE folder OUTPUT_STRIP_TRAILING_WHITESPACE RESULT_VARIABLE failed ERROR_QUIET)
  if(failed)
    message(FATAL_ERROR "${Python_EXECUTABLE} lacks the package ${package}. Run ./dev setup, or pip install it.")
  endif()
  set(${result} ${folder} PARENT_SCOPE)
endfunction()
