#include "ir/ops/domains.h"

namespace tilestep::ops {

void addOnnxOps(OpTable& /*table*/) {}

}  // namespace tilestep::ops
