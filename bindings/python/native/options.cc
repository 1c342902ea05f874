#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "bindings/cpp/option_table.h"
#include "bindings/python/native/areas.h"

namespace nb = nanobind;

namespace tilestep::python {

void bindRunOptions(nb::module_& module) {
  using Any = nb::typed<nb::object, nb::any>;
  nb::class_<Option>(module, "Option")
      .def_ro("name", &Option::name)
      .def_ro("metavar", &Option::metavar)
      .def_ro("help", &Option::help)
      .def_prop_ro("type", [](const Option& self) { return self.field.type; })
      .def_prop_ro("choices", [](const Option& self) { return self.field.choices; })
      .def_prop_ro("default", [](const Option& self) { return Any(nb::cast(self.field.get({}))); });
  module.def("option_table", optionTable, nb::rv_policy::copy);

  nb::class_<RunOptions> options(module, "SessionOptions");
  options.def(nb::init<>());
  for (const Option& option : optionTable()) {
    const OptionField* const field = &option.field;
    options.def_prop_rw(
        option.name.c_str(), [field](const RunOptions& self) { return Any(nb::cast(field->get(self))); },
        [field](RunOptions& self, const Any& value) { field->set(self, nb::cast<OptionValue>(value)); },
        nb::for_setter(nb::arg("value").none()));
  }
}

}  // namespace tilestep::python
