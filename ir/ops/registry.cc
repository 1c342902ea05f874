#include "ir/ops/registry.h"

#include "ir/ops/domains.h"

namespace tilestep::ops {

std::shared_ptr<const OpTable> registered() {
  static const std::shared_ptr<const OpTable> table = [] {
    auto all = std::make_shared<OpTable>();
    addOnnxOps(*all);
    addGraphcoreOps(*all);
    addPopxlOps(*all);
    return all;
  }();
  return table;
}

}  // namespace tilestep::ops
