#include "ir/ops/domains.h"
#include "ir/ops/popxl/families.h"

namespace tilestep::ops {

void addPopxlOps(OpTable& table) {
  popxl::addAddons(table);
  popxl::addAliases(table);
  popxl::addCollectives(table);
  popxl::addNumeric(table);
  popxl::addTensorParallel(table);
  popxl::addVarUpdates(table);
}

}  // namespace tilestep::ops
