// Users' operators: functions in Python, which tilestep/_operators.py wraps, and libraries in C++.

#include "tilestep/operators.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "bindings/python/native/areas.h"
#include "bindings/python/native/casters.h"
#include "bindings/python/native/gil.h"
#include "bindings/python/native/values.h"
#include "emu/extensions.h"
#include "ir/base/library.h"

namespace tilestep::python {
namespace {

namespace nb = nanobind;
using nb::literals::operator""_a;

/// A Python function that any thread may call, copy or drop, with or without the GIL.
class Definition {
 public:
  explicit Definition(nb::callable function) : function_(function.release().ptr(), drop) {}

  /// It is given a Builder, the attributes, and each group of values. It returns values, or the text of its error.
  template <class... Groups>
  Values operator()(const Attributes& attributes, const Values& inputs, const Groups&... others) const {
    Builder& builder = std::ranges::find_if(inputs, &Value::operator bool)->builder();
    return withGil([&] {
      const nb::object answer = nb::handle(function_.get())(nb::cast(&builder, nb::rv_policy::reference), attributes,
                                                            optionalIdsOf(inputs), optionalIdsOf(others)...);
      if (nb::isinstance<nb::str>(answer)) throw Error("{}", nb::cast<std::string>(answer));
      return valuesOf(builder, nb::cast<OptionalIds>(answer));
    });
  }

 private:
  static void drop(PyObject* function) {
    if (Py_IsInitialized() != 0) withGil([function] { nb::handle(function).dec_ref(); });
  }

  std::shared_ptr<PyObject> function_;
};

void registerFunction(std::string name, std::vector<std::string> attributes, nb::callable function,
                      std::optional<nb::callable> gradient) {
  Operator definition{.name = std::move(name), .attributes = std::move(attributes)};
  definition.function = [call = Definition(std::move(function))](const Values& inputs, const Attributes& given) {
    return call(given, inputs);
  };
  if (gradient) {
    definition.gradient = [call = Definition(std::move(*gradient))](
                              const Values& inputs, const Values& outputs, const Values& outputGradients,
                              const Attributes& given) { return call(given, inputs, outputs, outputGradients); };
  }
  registerOperator(std::move(definition));
}

std::vector<std::string> loadLibrary(const std::string& path) {
  const Library library(path, "operators");
  const auto list = library.find<decltype(tilestepOperators)>("tilestepOperators");
  const auto interface = library.find<decltype(tilestepOperatorInterface)>("tilestepOperatorInterface");
  if (list == nullptr || interface == nullptr) {
    throw Error("{} does not define tilestepOperators, as <tilestep/operators.h> declares it", path);
  }
  if (std::string_view(interface()) != operatorInterface()) {
    throw Error("{} was built with Tilestep {}, but this is {}; build it again", path, interface(),
                operatorInterface());
  }
  std::vector<Operator> operators;
  list(operators);
  std::vector<std::string> names;
  for (Operator& definition : operators) {
    names.push_back(definition.name);
    registerOperator(std::move(definition));
  }
  return names;
}

}  // namespace

void bindOperators(nb::module_& module) {
  module.def("register_operator", registerFunction, "name"_a, "attributes"_a, "function"_a, "gradient"_a.none());
  module.def("load_operators", loadLibrary, "path"_a);
  module.def("load_modules", emu::loadModules, "path"_a);
  module.def(
      "apply_op",
      [](Builder& builder, const std::string& name, const OptionalIds& inputs, const nb::dict& attributes,
         std::int64_t outputs, std::int64_t opset) {
        return idsOf(applyOp(name, valuesOf(builder, inputs), attributesFromPython(attributes), outputs, opset));
      },
      "builder"_a, "name"_a, "inputs"_a, "attributes"_a, "outputs"_a, "opset"_a);
  module.attr("default_opset") = defaultOpset;
}

}  // namespace tilestep::python
