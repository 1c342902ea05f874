#pragma once

// How the IR's plain values cross into Python: a Tensor as a NumPy array (copied), a DType as a NumPy dtype, an Id as
// an int, and Attributes as a dict.

#include <nanobind/nanobind.h>

#include "ir/core/program.h"

namespace tilestep::python {

/// These throw Error, or Python's own error, for what has no counterpart.
DType dtypeFromPython(nanobind::handle dtype);
nanobind::object toPython(DType dtype);
Tensor tensorFromPython(nanobind::handle array);
/// Without a copy where the array allows it, so the array must outlive the tensor.
Tensor borrowFromPython(nanobind::handle array);
using NamedArrays = std::map<std::string, nanobind::object>;
std::map<std::string, Tensor> borrowed(const NamedArrays& arrays);
nanobind::object toPython(const Tensor& tensor);
Attributes attributesFromPython(nanobind::handle dict);
nanobind::object toPython(const Attributes& attributes);

/// A caster's two directions, which report failure by their results.
template <class T>
bool castIn(T (*convert)(nanobind::handle), nanobind::handle source, T& value) noexcept {
  try {
    value = convert(source);
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

template <class T>
nanobind::handle castOut(const T& value) noexcept {
  try {
    return toPython(value).release();
  } catch (nanobind::python_error& error) {
    error.restore();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
  return {};
}

}  // namespace tilestep::python

namespace nanobind::detail {

template <>
struct type_caster<tilestep::Tensor> {
  NB_TYPE_CASTER(tilestep::Tensor, const_name("numpy.typing.NDArray[typing.Any]"))

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    return tilestep::python::castIn(tilestep::python::tensorFromPython, source, value);
  }
  static handle from_cpp(const Value& tensor, rv_policy /*policy*/, cleanup_list* /*cleanup*/) noexcept {
    return tilestep::python::castOut(tensor);
  }
};

template <>
struct type_caster<tilestep::DType> {
  NB_TYPE_CASTER(tilestep::DType, const_name("numpy.dtype[typing.Any]"))

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    return tilestep::python::castIn(tilestep::python::dtypeFromPython, source, value);
  }
  static handle from_cpp(Value dtype, rv_policy /*policy*/, cleanup_list* /*cleanup*/) noexcept {
    return tilestep::python::castOut(dtype);
  }
};

template <>
struct type_caster<tilestep::Attributes> {
  NB_TYPE_CASTER(tilestep::Attributes, const_name("dict[str, typing.Any]"))

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    return tilestep::python::castIn(tilestep::python::attributesFromPython, source, value);
  }
  static handle from_cpp(const Value& attributes, rv_policy /*policy*/, cleanup_list* /*cleanup*/) noexcept {
    return tilestep::python::castOut(attributes);
  }
};

template <class Tag>
struct type_caster<tilestep::Id<Tag>> {
  NB_TYPE_CASTER(tilestep::Id<Tag>, const_name("int"))

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    return try_cast(source, value.index);
  }
  static handle from_cpp(Value id, rv_policy /*policy*/, cleanup_list* /*cleanup*/) noexcept {
    return PyLong_FromLongLong(id.index);
  }
};

}  // namespace nanobind::detail
