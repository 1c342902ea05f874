#include "bindings/python/native/areas.h"

namespace tilestep::python {

void bindRuntime(nanobind::module_& /*module*/) {}

}  // namespace tilestep::python
