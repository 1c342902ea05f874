#pragma once

#include <functional>

#include "emu/lower/emitter.h"

namespace tilestep::emu {

struct Kernel;

/// How the partial results of a kernel whose reduced loops were cut become whole.
struct Combination {
  std::int64_t partialBytes = 0;         ///< An element's size.
  std::shared_ptr<const Vertex> vertex;  ///< Loops (partial, result). The planner asks it what combining will cost.
  /// Reduces the leading axis of `partials`. Unless that `isFinal`, its result keeps their type.
  std::function<Kernel(const View& partials, bool isFinal)> kernelOver;
};

/// An op as a nest of loops, which a grid shares out between tiles: fetch each tile's boxes, run a vertex on each.
struct Kernel {
  /// Kernels with the same key, loops and kinds of operand get the same plan.
  std::string key;
  Shape loops;
  Ints grains;  ///< As searchBlock takes them.
  /// The leading loops that the outputs lack; the others are the outputs' axes. Cutting these leaves partial results.
  std::int64_t reducedLoops = 0;
  /// Whether the cut of the reduced loops may follow an operand's layout, because it changes no bit.
  bool isExact = false;

  std::vector<Emitter::Read> inputs;
  Ints outputBytes;  ///< Element sizes.
  Combination combination;
  std::shared_ptr<const Vertex> vertex;
  std::shared_ptr<const Vertex> partialVertex;  ///< Used instead if the reduced loops are cut.

  std::vector<Tap> taps;

  /// Inputs whose buffers nothing reads later, best first. One may become the output if it is laid out alike.
  Ints expendable;
  /// Whether a variable or constant that has no layout yet gets one that suits this kernel. As in PopLibs, that is not
  /// so for reductions: they read a tensor once, and leave it spread evenly for its other readers.
  bool laysOutResidents = true;
  /// Whether the loops that are not reduced may be cut to suit input 0's layout. It pays for partials, which are many
  /// times larger than their sums.
  bool followsFirstInput = false;
  /// The vertex updates its output, which must start as input 0.
  bool updatesFirstInput = false;
};

/// No op is done in more turns than this.
constexpr std::int64_t mostTurns = 256;

/// How a kernel's loops are cut: into turns, which follow one another, and each turn into blocks, one to a tile.
struct Plan {
  Shape turn;
  Shape block;
  double cycles = 0;
  double bytes = 0;  ///< Of a tile, for operands, partials and results.
  bool fits = true;
};

/// What a plan may take of each tile.
struct Budget {
  Bytes room;  ///< What is free beside the op.
  Bytes cap;   ///< The user's limit on a turn's operands and partials, wherever those come from.

  auto operator<=>(const Budget&) const = default;
};

}  // namespace tilestep::emu
