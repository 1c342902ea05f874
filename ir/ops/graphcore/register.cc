#include "ir/ops/domains.h"

namespace tilestep::ops {

void addGraphcoreOps(OpTable& /*table*/) {}

}  // namespace tilestep::ops
