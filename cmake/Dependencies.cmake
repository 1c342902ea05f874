# Stops with the package to install, if `found` is false.
function(tilestep_require found debian_package)
  if(NOT found)
    message(FATAL_ERROR "A library is missing. On Debian or Ubuntu: apt-get install ${debian_package}")
  endif()
endfunction()

find_package(Threads REQUIRED)
find_package(fmt QUIET)
tilestep_require("${fmt_FOUND}" libfmt-dev)
find_package(Eigen3 3.4 QUIET NO_MODULE)
tilestep_require("${Eigen3_FOUND}" libeigen3-dev)
find_package(Protobuf QUIET)
tilestep_require("${Protobuf_FOUND}" libprotobuf-dev)
tilestep_require("${Protobuf_PROTOC_EXECUTABLE}" protobuf-compiler)
find_path(TOMLPLUSPLUS_INCLUDE_DIR toml++/toml.h)
tilestep_require("${TOMLPLUSPLUS_INCLUDE_DIR}" libtomlplusplus-dev)
find_library(SYSTEMC_LIBRARY systemc)
tilestep_require("${SYSTEMC_LIBRARY}" libsystemc-dev)

# ONNX's schema and nanobind come from Python packages.
if(NOT Python_EXECUTABLE AND EXISTS ${PROJECT_SOURCE_DIR}/.venv/bin/python)
  file(REAL_PATH ${PROJECT_SOURCE_DIR}/.venv venv)
  set(Python_EXECUTABLE ${venv}/bin/python)
endif()
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter OPTIONAL_COMPONENTS Development.Module)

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
