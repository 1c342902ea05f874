#include "bindings/python/native/areas.h"

namespace tilestep::python {

void bindOnnx(nanobind::module_& /*module*/) {}

}  // namespace tilestep::python
