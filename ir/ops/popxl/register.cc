#include "ir/ops/domains.h"

namespace tilestep::ops {

void addPopxlOps(OpTable& /*table*/) {}

}  // namespace tilestep::ops
