#pragma once

#include "emu/lower/planner/plan_search.h"
#include "emu/lower/planner/rooms.h"

namespace tilestep::emu {

struct KernelResult {
  std::vector<View> outputs;
  /// By input: the copy that was fetched, if that has each element once. Otherwise null.
  std::vector<View> fetched;
};

/// Plans kernels by the cost functions that the machine uses, and emits them.
class KernelLowering {
 public:
  KernelLowering(Emitter& target, PlanSearch& search, Rooms& rooms) : emitter(target), search_(search), rooms_(rooms) {}

  Emitter& emitter;

  /// The kernels that follow are `op`'s. Their temporaries keep within `memoryProportion` of a tile.
  void beginOp(const Op& op, double memoryProportion);

  /// The cheapest cut on an empty chip, if every operand has to be fetched. It depends on no layout.
  const Plan& fastest(const Kernel& kernel);
  /// That, if it fits beside what is live. Otherwise the cheapest that does, or failing all the one that takes least.
  Plan plan(const Kernel& kernel) { return fitted(kernel, fastest(kernel)); }
  /// The same with `preferred` in place of the fastest.
  Plan fitted(const Kernel& kernel, const Plan& preferred);

  KernelResult emit(const Kernel& kernel) { return emit(kernel, plan(kernel)); }
  KernelResult emit(const Kernel& given, const Plan& plan);
  /// Prefers the blocks of `grid` to the fastest plan's.
  KernelResult emit(const Kernel& kernel, const Layout& grid) {
    return emit(kernel, fitted(kernel, {kernel.loops, grid.block}));
  }

 private:
  // kernel_lowering.cc: one turn.
  Budget budget() const;
  /// The kernel with its constants in buffers, and the layouts that are known so far.
  Kernel withBuffers(Kernel kernel);
  /// The most elements of a tensor that a tile may hold without being crowded.
  std::int64_t mostOnATile(const View& view) const;
  /// By input: whether the grid needs no copy of it.
  std::vector<bool> residentsOf(const Kernel& kernel, const Layout& grid) const;
  std::optional<Layout> gridAround(const Kernel& kernel, const Emitter::Read& input) const;
  Layout chooseGrid(const Kernel& kernel, const Shape& block) const;
  void layOutInput(const Emitter::Read& input, const Layout& grid);
  View outputOf(const Kernel& kernel, const Layout& layout, std::vector<VertexOperand>& inputs);
  /// The turn starts at `origin` of the whole op's loops. Unless it `isFinal`, its result is a partial one.
  KernelResult emitTurn(Kernel kernel, const Shape& block, const Ints& origin = {}, bool isFinal = true);

  // turns.cc
  /// The outputs for a box of the loops, which is cut into turns along `loop` and those after it.
  std::vector<View> emitTurns(const Kernel& kernel, const Plan& plan, Box box, std::int64_t loop);
  /// The same for a box whose results are those of one turn.
  std::vector<View> emitTermsInTurns(const Kernel& kernel, const Plan& plan, Box box);

  PlanSearch& search_;
  Rooms& rooms_;
  const Op* op_ = nullptr;
  double memoryProportion_ = 1;
};

}  // namespace tilestep::emu
