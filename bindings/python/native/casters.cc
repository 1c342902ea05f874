#include "bindings/python/native/casters.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "ir/base/error.h"

namespace nb = nanobind;

namespace tilestep::python {
namespace {

nb::module_ numpy() { return nb::module_::import_("numpy"); }

/// The bytes of a C-contiguous array. They are taken through a uint8 view, since ml_dtypes' types export no buffer.
class ArrayBytes {
 public:
  explicit ArrayBytes(nb::handle array) {
    const nb::object flat = array.attr("reshape")(-1).attr("view")("uint8");
    if (PyObject_GetBuffer(flat.ptr(), &buffer_, PyBUF_SIMPLE) != 0) throw nb::python_error();
  }
  ArrayBytes(const ArrayBytes&) = delete;
  ArrayBytes& operator=(const ArrayBytes&) = delete;
  ~ArrayBytes() { PyBuffer_Release(&buffer_); }

  std::span<std::byte> span() const {
    return {static_cast<std::byte*>(buffer_.buf), static_cast<std::size_t>(buffer_.len)};
  }

 private:
  Py_buffer buffer_{};
};

template <class T>
std::optional<Attribute> tryAs(nb::handle value) {
  T converted;
  if (!nb::try_cast(value, converted, false)) return {};
  return converted;
}

/// A NumPy scalar as Python's own, and a bool as an integer; likewise within a list.
nb::object plain(nb::handle value) {
  if (nb::isinstance(value, numpy().attr("generic"))) return plain(value.attr("item")());
  if (nb::isinstance<nb::bool_>(value)) return nb::int_(nb::cast<bool>(value) ? 1 : 0);
  if (!nb::isinstance<nb::list>(value) && !nb::isinstance<nb::tuple>(value)) return nb::borrow(value);
  nb::list items;
  for (const nb::handle item : value) items.append(plain(item));
  return items;
}

Attribute attributeFromPython(const std::string& name, nb::handle given) {
  if (nb::isinstance(given, numpy().attr("ndarray"))) return tensorFromPython(given);
  const nb::object value = plain(given);
  for (const auto attempt :
       {tryAs<std::int64_t>, tryAs<double>, tryAs<std::string>, tryAs<Ints>, tryAs<std::vector<std::string>>}) {
    if (std::optional<Attribute> attribute = attempt(value)) return *attribute;
  }
  if (std::vector<double> reals; nb::try_cast(value, reals)) return reals;
  throw Error("the attribute '{}' cannot be {}", name, nb::repr(given).c_str());
}

}  // namespace

DType dtypeFromPython(nb::handle dtype) {
  if (nb::isinstance<nb::str>(dtype)) return parseDType(nb::cast<std::string>(dtype));
  if (dtype.is_none()) throw Error("None is not an element type");
  return parseDType(nb::cast<std::string>(numpy().attr("dtype")(dtype).attr("name")));
}

nb::object toPython(DType dtype) {
  const std::string name(nameOf(dtype));
  const bool numpyLacksIt = isNarrow(dtype) || dtype == DType::BFloat16;
  return numpy().attr("dtype")(numpyLacksIt ? nb::module_::import_("ml_dtypes").attr(name.c_str()) : nb::cast(name));
}

Tensor tensorFromPython(nb::handle array) {
  const nb::object given = numpy().attr("asarray")(array);
  const DType dtype = dtypeFromPython(given.attr("dtype"));
  const nb::object native = numpy().attr("asarray")(given, toPython(dtype), "C");
  return Tensor::fromBytes({dtype, nb::cast<Shape>(native.attr("shape"))}, ArrayBytes(native).span());
}

Tensor borrowFromPython(nb::handle array) {
  if (!array.type().is(numpy().attr("ndarray"))) return tensorFromPython(array);
  const DType dtype = dtypeFromPython(array.attr("dtype"));
  const auto has = [&](const char* flag) { return nb::cast<bool>(array.attr("flags").attr(flag)); };
  // NumPy's bools need not be 0 or 1.
  const bool isUsable = dtype != DType::Bool && array.attr("dtype").equal(toPython(dtype));
  if (!isUsable || !has("c_contiguous") || !has("aligned")) return tensorFromPython(array);
  return Tensor::borrowing({dtype, nb::cast<Shape>(array.attr("shape"))}, ArrayBytes(array).span().data());
}

std::map<std::string, Tensor> borrowed(const NamedArrays& arrays) {
  std::map<std::string, Tensor> tensors;
  for (const auto& [name, array] : arrays) tensors[name] = borrowFromPython(array);
  return tensors;
}

nb::object toPython(const Tensor& tensor) {
  nb::object array = numpy().attr("empty")(tensor.shape(), toPython(tensor.dtype()));
  std::copy_n(tensor.data(), tensor.bytes().size(), ArrayBytes(array).span().data());
  return array;
}

Attributes attributesFromPython(nb::handle dict) {
  Attributes attributes;
  for (const auto [key, value] : nb::cast<nb::dict>(dict)) {
    const auto name = nb::cast<std::string>(key);
    attributes.set(name, attributeFromPython(name, value));
  }
  return attributes;
}

nb::object toPython(const Attributes& attributes) {
  nb::dict dict;
  for (const auto& [name, value] : attributes.entries()) {
    dict[name.c_str()] = std::visit([](const auto& held) { return nb::cast(held); }, value);
  }
  return dict;
}

}  // namespace tilestep::python
