#include "ir/ops/domains.h"

namespace tilestep {

const OpTable& standardOps() {
  static const OpTable table = [] {
    OpTable all;
    ops::addOnnxOps(all);
    ops::addGraphcoreOps(all);
    ops::addPopxlOps(all);
    return all;
  }();
  return table;
}

}  // namespace tilestep
