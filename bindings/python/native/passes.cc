#include "bindings/python/native/areas.h"

namespace tilestep::python {

void bindPasses(nanobind::module_& /*module*/) {}

}  // namespace tilestep::python
