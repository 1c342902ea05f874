#pragma once

// The figures of one run. docs/profiles.md defines each.

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "traces/memory_summary.h"
#include "traces/profile.h"

namespace tilestep::traces {

/// The mean cycles of an IPU's compute tiles. They add up to the run's cycles.
struct Breakdown {
  std::int64_t compute = 0;
  std::int64_t exchange = 0;
  std::int64_t ipuLink = 0;
  std::int64_t hostIo = 0;
  std::int64_t wait = 0;
};

/// The cycles that an IPU spent in stream copies, by what its compute tiles did meanwhile. The rest add up to `total`.
struct HostTime {
  std::int64_t total = 0;
  std::int64_t hidden = 0;          ///< They worked.
  std::int64_t onComputeTiles = 0;  ///< They made the copy themselves.
  std::int64_t beforeCompute = 0;   ///< They had nothing to compute yet.
  std::int64_t afterCompute = 0;    ///< They had finished.
  std::int64_t atHandOver = 0;      ///< They waited for the IO tiles.
  std::int64_t atOtherIpus = 0;     ///< They waited for another IPU.
};

/// No schedule of the run's steps could take fewer cycles than any of these. Each is that of the busiest tile group.
struct LowerBounds {
  double compute = 0;
  double exchange = 0;
  double ipuLink = 0;
  double hostLink = 0;
};

/// What one replica spent on an op.
struct OperationCost {
  std::int64_t index = -1;  ///< In StaticProgram::operations; -1 collects the steps that belong to no op.
  Operation operation;
  /// The length of its steps, or its share by bytes of those that it has with others, and the wait for other replicas
  /// before its link exchanges. Ops on different tile groups may run at once.
  std::int64_t cycles = 0;
  std::int64_t computeCycles = 0;
  double flops = 0;
  double bytes = 0;  ///< Moved by its exchanges and stream copies.
};

/// One IPU of the first replica.
struct IpuSummary {
  /// The cycles in both a compute set and a mid step, over the smaller of the two totals.
  double overlap = 0;
  std::int64_t overlapCycles = 0;
  std::int64_t computeSetCycles = 0;
  std::int64_t midCycles = 0;
  Breakdown breakdown;
  HostTime hostTime;
};

/// What it has as an IpuSummary is of IPU 0.
struct Summary : IpuSummary {
  Machine machine;
  std::map<std::string, std::string> options;
  MemorySummary memory;
  std::int64_t cycles = 0;
  double seconds = 0;
  std::vector<IpuSummary> ipus;
  LowerBounds bounds;
  /// For each IPU of a replica, the length of its compute tiles' compute sets and on-chip exchanges.
  std::vector<std::int64_t> workByIpu;
  std::vector<OperationCost> operations;  ///< Those that ran, costliest first.
};

/// Sums runs up as they go, in memory that does not grow with their length.
class Analyser final : public Recorder {
 public:
  /// `program` must outlive this.
  explicit Analyser(const StaticProgram& program);
  ~Analyser() override;

  void beginRun(const std::string& entry) override;
  void record(const Event& event) override;
  void endRun(std::int64_t cycles) override;
  Repeater beginPeriod() override;

  /// Of the last run that ended. Before one has, only `machine`, `options` and `memory` are filled.
  const Summary& summary() const { return summary_; }

 private:
  struct Totals;

  const StaticProgram& program_;
  std::unique_ptr<Totals> totals_;
  Summary summary_;
};

}  // namespace tilestep::traces
