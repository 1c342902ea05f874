#include "ir/ops/domains.h"
#include "ir/ops/graphcore/families.h"

namespace tilestep::ops {

void addGraphcoreOps(OpTable& table) {
  graphcore::addArithmetic(table);
  graphcore::addBeamSearch(table);
  graphcore::addCollectives(table);
  graphcore::addIndexing(table);
  graphcore::addLayers(table);
  graphcore::addLosses(table);
  graphcore::addMovement(table);
  graphcore::addNormalization(table);
  graphcore::addSplines(table);
}

}  // namespace tilestep::ops
