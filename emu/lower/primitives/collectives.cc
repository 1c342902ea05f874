// Ring collectives. Every replica runs the same static exchanges, so each first rotates its rows by its own rank:
// after that, round s is about row s everywhere.

#include <bit>

#include "emu/lower/planner/block_search.h"
#include "emu/lower/primitives/primitives.h"

namespace tilestep::emu {
namespace {

class Ring {
 public:
  Ring(KernelLowering& kernels, ReplicaGroups groups, DType dtype)
      : kernels_(kernels), emitter_(kernels.emitter), groups_(groups), dtype_(dtype) {}

  /// [S,W] -> [1,W]. In round s, rank r adds its share of row r - 1 - s to what rank r - 1 has summed of that row.
  View reduceScatter(const View& rows, const Op& op) {
    const View rotated = rotate(rows, -1);
    View total = sliceAxis(rotated, 0, 0, 1);
    for (std::int64_t round = 1; round < groups_.size; ++round) {
      Fusion sum;
      const Fusion::Term received = sum.operand(passOn(total), dtype_, true);
      const Fusion::Term own = sum.operand(sliceAxis(rotated, 0, round, 1), dtype_);
      if (op.attributes.flag("mean")) {
        addToMean(sum, received, own, round + 1);
      } else {
        sum.apply({op.combiner(), dtype_, dtype_}, {received, own});
      }
      total = sum.emit(kernels_, total->shape);
    }
    return total;
  }

  /// [1,W] -> [S,W]. After round s, rank r has the row of rank r - s.
  View allGather(const View& row) {
    std::vector<View> received{row};
    while (std::ssize(received) < groups_.size) received.push_back(passOn(received.back()));
    return rotate(concat(received, 0), 0);
  }

 private:
  /// Adds the last of `terms` terms. A sum travels divided by the power of two that its number of terms rounds up to,
  /// which is exact and keeps it in range. The last member puts the divisor right.
  void addToMean(Fusion& fusion, Fusion::Term received, Fusion::Term own, std::int64_t terms) const {
    const DType wide = accumulatorOf(dtype_);
    const auto divisorOf = [](std::uint64_t count) { return static_cast<double>(std::bit_ceil(count)); };
    const auto share = [&](Fusion::Term x, double factor) {
      return fusion.scaled(OpKind::Mul, fusion.converted(x, dtype_, wide), wide, factor);
    };
    const double divisor = divisorOf(terms);
    Fusion::Term sum = fusion.apply({OpKind::Add, wide, wide},
                                    {share(received, divisorOf(terms - 1) / divisor), share(own, 1 / divisor)});
    if (terms == groups_.size) sum = fusion.scaled(OpKind::Div, sum, wide, static_cast<double>(terms) / divisor);
    fusion.converted(sum, wide, dtype_);
  }

  Layout rowLayout(std::int64_t width) {
    return emitter_.storage.spread({1, width}, bytesOf(dtype_), emitter_.place());
  }

  /// What the previous member of the group has as `row`.
  View passOn(const View& row) { return emitter_.copyInto(row, rowLayout(row->shape[1]), groups_); }

  /// Row s of the result is row rank + shift - s. Each tile holds its columns of every row, so no row changes tile.
  View rotate(const View& rows, std::int64_t shift) {
    const std::int64_t size = groups_.size, width = rows->shape[1];
    std::vector<Tensor> orders;
    for (const std::int64_t replica : range(emitter_.device.replicas)) {
      Ints order = range(size);
      for (std::int64_t& row : order) row = (groups_.rankOf(replica) + shift - row + size) % size;
      orders.push_back(Tensor::fromInts({DType::Int32, {1, size}}, order));
    }
    const View order = emitter_.storage.addConstant("ring order", emitter_.place(), {1, size}, orders);
    const Layout columns = rowLayout(width);
    const Shape loops{size, 1, size, width};
    const KernelResult rotated = kernels_.emit(
        {.loops = loops,
         .grains = {wholeLoop, wholeLoop, wholeLoop, 1},
         .reducedLoops = 1,
         .inputs = {{reshape(rows, {1, size, width}), Access::byLoops({1, 0, 3})}, {order, Access::byLoops({1, 2})}},
         .outputBytes = {rows->elementBytes},
         .vertex = gatherVertex({dtype_, DType::Int32, size, false})},
        Layout::rowMajor(loops, {size, 1, size, columns.block[1]}, columns.firstTile));
    return reshape(rotated.outputs[0], rows->shape);
  }

  KernelLowering& kernels_;
  Emitter& emitter_;
  ReplicaGroups groups_;
  DType dtype_;
};

}  // namespace

View lowerCollective(KernelLowering& kernels, const Op& op, const View& x, DType dtype) {
  const ReplicaGroups groups = ReplicaGroups::of(op);
  Ring ring(kernels, groups, dtype);
  const std::int64_t elements = x->elements(), width = ceilDiv(elements, groups.size);
  if (op.kind == OpKind::AllGather) {
    return groups.size == 1 ? reshape(x, {1, elements}) : ring.allGather(reshape(x, {1, elements}));
  }
  if (op.kind == OpKind::ReduceScatter) {
    return reshape(groups.size == 1 ? x : ring.reduceScatter(x, op), {width});
  }
  if (groups.size == 1) return x;

  const View padded =
      pad(reshape(x, {elements}), Tensor::zeros({dtype, {}}), {0}, {groups.size * width - elements}, {0});
  const View rows = ring.allGather(ring.reduceScatter(reshape(padded, {groups.size, width}), op));
  return reshape(sliceAxis(reshape(rows, padded->shape), 0, 0, elements), x->shape);
}

}  // namespace tilestep::emu
