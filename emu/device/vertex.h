#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <string>

#include "emu/device/layout.h"
#include "emu/target/target.h"

namespace tilestep::emu {

/// What one tile spends on one vertex. Each worker owns one slot of the barrel, so it issues once a rotation.
struct VertexCost {
  Cycles supervisor;
  std::int64_t workerIssues = 0;  ///< Of the busiest worker.
  bool isDispatched = true;

  Cycles beforeWorkers(const Target& target) const {
    return isDispatched ? target.tile.dispatchCycles + supervisor : supervisor;
  }
  Cycles total(const Target& target) const {
    return beforeWorkers(target) + Cycles{target.tile.workers * workerIssues};
  }
};

/// The cost of the copy vertex whose workers issue this often between them.
inline VertexCost copyCost(const Target& target, std::int64_t issues) {
  // With the dispatch, an empty copy takes the 288 cycles that ipu-stack measured.
  return {8_cycles, 33 + ceilDiv(issues, target.tile.workers)};
}

/// All that a running vertex can see: its own tile's bytes.
struct VertexCall {
  const Box& box;  ///< Its block of the loop nest.
  std::span<const std::byte* const> inputs;
  std::span<std::byte* const> outputs;
  std::uint64_t* noise = nullptr;  ///< The tile's random state, if float16 results round stochastically.
  /// If set, sees the result of each instruction of a fused vertex, as a debugger would see its registers.
  const std::function<void(std::int64_t instruction, const std::byte*)>* tap = nullptr;
};

/// A kernel that runs on one tile: its arithmetic, and what that costs.
class Vertex {
 public:
  Vertex() = default;
  Vertex(const Vertex&) = delete;
  Vertex& operator=(const Vertex&) = delete;
  virtual ~Vertex() = default;

  virtual std::string name() const = 0;
  virtual VertexCost cost(const Target& target, const Shape& block) const = 0;
  /// If it can go on from another vertex's results while those are in registers, what it then costs.
  virtual std::optional<VertexCost> joinedCost(const Target& /*target*/, const Shape& /*block*/) const { return {}; }
  virtual void run(const VertexCall& call) const = 0;

  /// Its instructions, which a tile holds once however often it runs them. Unless a vertex knows better, it is assumed
  /// to be twice an add.
  virtual Bytes codeBytes() const { return 520_bytes; }

  /// Arithmetic operations in each iteration of the loop nest.
  virtual std::int64_t flopsPerIteration() const { return 0; }
  /// For matrix arithmetic, the iterations that a tile could do in a cycle at best; otherwise 0.
  virtual std::int64_t peakRate(const Target& /*target*/) const { return 0; }
};

}  // namespace tilestep::emu
