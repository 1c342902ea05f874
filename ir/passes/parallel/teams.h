#pragma once

#include <map>

#include "ir/core/program.h"

namespace tilestep::passes {

/// Under tensor parallelism, a team of consecutive replicas does the work that the host sees as one replica's.
struct Teams {
  /// A tensor of which each member has a part, as Shards describes. Of any other, each has the whole.
  struct Parted {
    TensorType whole;
    std::int64_t rows = 1;
  };

  std::int64_t size = 1;
  std::map<StreamId, Parted> streams;
  std::map<ProbeId, Parted> probes;
};

}  // namespace tilestep::passes
