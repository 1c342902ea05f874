#pragma once

#include <map>

#include "emu/lower/emitter.h"

namespace tilestep::emu {

/// An op as a nest of loops, which a grid shares out between tiles: fetch each tile's boxes, run a vertex on each.
struct Kernel {
  /// Kernels with the same key and loops get the same plan.
  std::string key;
  Shape loops;
  Ints grains;  ///< As searchBlock takes them.
  /// The leading loops that the outputs lack; the others are the outputs' axes. Cutting these leaves partial results.
  std::int64_t reducedLoops = 0;
  /// Whether the cut of the reduced loops may follow an operand's layout, because it changes no bit.
  bool isExact = false;

  std::vector<Emitter::Read> inputs;
  Ints outputBytes;  ///< Element sizes.
  std::int64_t partialBytes = 0;
  std::shared_ptr<const Vertex> vertex;
  std::shared_ptr<const Vertex> partialVertex;  ///< Used instead if the reduced loops are cut.

  std::vector<Tap> taps;

  /// Inputs whose buffers nothing reads later, best first. One may become the output if it is laid out alike.
  Ints expendable;
  /// Whether a variable or constant that has no layout yet gets one that suits this kernel. As in PopLibs, that is not
  /// so for reductions: they read a tensor once, and leave it spread evenly for its other readers.
  bool laysOutResidents = true;
  /// The vertex updates its output, which must start as input 0.
  bool updatesFirstInput = false;
  /// The share of a tile's memory that the planner should keep operands and partials within.
  double memoryProportion = 0.6;
};

struct KernelResult {
  /// If `isPartial`, the one output has a leading axis that is still to be reduced.
  std::vector<View> outputs;
  bool isPartial = false;
  /// By input: the copy that was fetched, if that has each element once. Otherwise null.
  std::vector<View> fetched;
};

/// Plans kernels by the cost functions that the machine uses, and emits them.
class KernelLowering {
 public:
  explicit KernelLowering(Emitter& target) : emitter(target) {}

  Emitter& emitter;

  struct Plan {
    Shape block;
    double cycles = 0;
    bool fits = true;
  };
  /// The cheapest cut if every operand has to be fetched. It depends on no layout.
  const Plan& plan(const Kernel& kernel);

  KernelResult emit(const Kernel& kernel);
  /// With `otherwise` in place of the planned grid, for a kernel that does not reduce.
  KernelResult emit(const Kernel& given, const Layout& otherwise);

 private:
  std::optional<Layout> gridAround(const Kernel& kernel, const Emitter::Read& input) const;
  Layout chooseGrid(const Kernel& kernel, const Layout& planned) const;
  void layOutInput(const Emitter::Read& input, const Layout& grid);
  View outputOf(const Kernel& kernel, const Layout& layout, std::vector<VertexOperand>& inputs);

  std::map<std::tuple<std::string, Shape, std::int64_t, double>, Plan> plans_;
};

}  // namespace tilestep::emu
