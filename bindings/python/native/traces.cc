#include "bindings/python/native/areas.h"

namespace tilestep::python {

void bindTraces(nanobind::module_& /*module*/) {}

}  // namespace tilestep::python
