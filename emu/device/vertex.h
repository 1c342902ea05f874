#pragma once

#include <any>
#include <array>
#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <string>

#include "emu/device/layout.h"
#include "emu/target/target.h"
#include "ir/numerics/lookahead.h"

namespace tilestep::emu {

/// A count of instructions: that of a tile's busiest worker, which decides times and choices, and that of the worker
/// who was asked about.
struct Issues {
  std::int64_t busiest = 0;
  std::int64_t own = 0;

  constexpr Issues() = default;
  /// Work that every worker does.
  constexpr Issues(std::int64_t each) : busiest(each), own(each) {}  // NOLINT(google-explicit-constructor)
  constexpr Issues(std::int64_t ofBusiest, std::int64_t ofThisOne) : busiest(ofBusiest), own(ofThisOne) {}

  friend constexpr Issues operator+(Issues a, Issues b) { return {a.busiest + b.busiest, a.own + b.own}; }
  friend constexpr Issues operator*(Issues a, Issues b) { return {a.busiest * b.busiest, a.own * b.own}; }
  friend constexpr bool operator<(Issues a, Issues b) { return a.busiest < b.busiest; }
  constexpr Issues& operator+=(Issues more) { return *this = *this + more; }
  /// How many pieces of this size cover each count.
  constexpr Issues inPiecesOf(std::int64_t size) const { return {ceilDiv(busiest, size), ceilDiv(own, size)}; }
};

/// One of the workers of a tile. A target stands for its first, which is never less busy than another.
struct Worker {
  Worker(const Target& machine) : target(machine) {}  // NOLINT(google-explicit-constructor)

  const Target& target;
  std::int64_t index = 0;

  /// Items are dealt out to the workers in turn.
  Issues share(std::int64_t items) const {
    const std::int64_t workers = target.tile.busyWorkers(), each = items / workers, over = items % workers;
    return {each + (over > 0 ? 1 : 0), each + (over > index ? 1 : 0)};
  }
};

/// What one tile spends on one vertex. Each worker owns one slot of the barrel, so it issues once a rotation.
struct VertexCost {
  Cycles supervisor;
  Issues workerIssues;
  bool isDispatched = true;

  Cycles beforeWorkers(const Target& target) const {
    return isDispatched ? target.tile.dispatchCycles + supervisor : supervisor;
  }
  Cycles total(const Target& target) const {
    return beforeWorkers(target) + Cycles{target.tile.slots() * workerIssues.busiest};
  }
};

/// The cost of the copy vertex whose workers issue this often between them.
inline VertexCost copyCost(const Worker& worker, std::int64_t issues) {
  // With the dispatch, an empty copy takes the 288 cycles that ipu-stack measured.
  return {8_cycles, 33 + worker.share(issues)};
}

/// All that a running vertex can see: its own tile's bytes.
struct VertexCall {
  using Tap = std::function<void(std::int64_t instruction, const std::byte*)>;
  static constexpr std::array<std::int64_t, 1> alone{0};
  static constexpr std::uint64_t noisePerTile = std::uint64_t{1} << 40U;

  const Box& box;  ///< Its block of the loop nest.
  std::span<const std::byte* const> inputs;
  std::span<std::byte* const> outputs;
  /// The tile's random state, if float16 results round stochastically. That of each later tile is `noisePerTile` more.
  std::uint64_t* noise = nullptr;
  /// If set, sees the result of each instruction of a fused vertex, as a debugger would see its registers.
  const Tap* tap = nullptr;
  /// A call may stand for a gang of tiles whose blocks have one size, so that the host sets up once for them all. These
  /// say how many tiles on from the first each is. A gang has no tap, and no start to its box.
  std::span<const std::int64_t> gang = alone;
  std::int64_t tileStride = 0;  ///< From one tile's operands to the next one's.
  /// For the host to cache: the operands of the tile that it will take next. A vertex cannot read through it.
  Lookahead* lookahead = nullptr;
  std::any* kept = nullptr;  ///< For `setUp`.

  std::int64_t tiles() const { return std::ssize(gang); }
  /// What the vertex works out from the size of its block alone. It is made once, for all the tiles that have that
  /// size.
  template <class SetUp, class... Arguments>
  SetUp& setUp(const Arguments&... arguments) const {
    return kept->has_value() ? *std::any_cast<SetUp>(kept) : kept->emplace<SetUp>(arguments...);
  }
};

/// A kernel that runs on one tile: its arithmetic, and what that costs.
class Vertex {
 public:
  Vertex() = default;
  Vertex(const Vertex&) = delete;
  Vertex& operator=(const Vertex&) = delete;
  virtual ~Vertex() = default;

  virtual std::string name() const = 0;
  virtual VertexCost cost(const Worker& worker, const Shape& block) const = 0;
  /// If it can go on from another vertex's results while those are in registers, what it then costs.
  virtual std::optional<VertexCost> joinedCost(const Worker& /*worker*/, const Shape& /*block*/) const { return {}; }
  virtual void run(const VertexCall& call) const = 0;
  virtual bool runsInGangs() const { return false; }

  /// Its instructions, which a tile holds once however often it runs them. Unless a vertex knows better, it is assumed
  /// to be twice an add.
  virtual Bytes codeBytes() const { return 520_bytes; }

  /// Arithmetic operations in each iteration of the loop nest.
  virtual std::int64_t flopsPerIteration() const { return 0; }
  /// For matrix arithmetic, the iterations that a tile could do in a cycle at best; otherwise 0.
  virtual std::int64_t peakRate(const Target& /*target*/) const { return 0; }
};

}  // namespace tilestep::emu
