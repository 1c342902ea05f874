#include "bindings/python/native/areas.h"

namespace tilestep::python {

void bindBuilder(nanobind::module_& /*module*/) {}

}  // namespace tilestep::python
