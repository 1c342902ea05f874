#pragma once

// The vertices of collectives. Each has one loop, over tiles, and works in place on a tile's equal pieces.

#include <functional>
#include <memory>

#include "emu/device/vertex.h"
#include "ir/base/op_kind.h"
#include "ir/numerics/dtype.h"

namespace tilestep::emu {

/// Its inputs are the pieces and the replica's index, an int32. Piece i becomes what piece `sources(replica)[i]` was,
/// or with `isUndone` the other way round.
std::shared_ptr<const Vertex> permutationVertex(std::int64_t pieces, Bytes pieceBytes,
                                                std::function<Ints(std::int64_t replica)> sources, bool isUndone);

/// Combines pieces of the second input into one piece of the first, in order, and rounds once.
struct Fold {
  struct Term {
    std::int64_t piece = 0;
    double weight = 1;  ///< Only a sum of floats has weights, or a divisor.
  };
  Term own;
  std::vector<Term> others;
  double divisor = 1;
};

std::shared_ptr<const Vertex> foldVertex(OpKind combiner, DType dtype, std::int64_t pieceElements,
                                         std::vector<Fold> folds);

}  // namespace tilestep::emu
