#include "traces/summary.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "traces/concurrency.h"
#include "traces/format.h"

namespace tilestep::traces {
namespace {

MemorySummary summariseMemory(const StaticProgram& program) {
  MemorySummary summary;
  double total = 0;
  double tiles = 0;
  for (std::int64_t ipu = 0; ipu < std::ssize(program.memory); ++ipu) {
    const std::vector<std::int64_t>& bytes = program.memory[ipu].includingGaps;
    for (std::int64_t tile = 0; tile < std::ssize(bytes); ++tile) {
      total += bytes[tile];
      ++tiles;
      if (bytes[tile] > program.machine.bytesPerTile) ++summary.tilesOverCapacity;
      if (bytes[tile] <= summary.maxTileBytes) continue;
      summary.maxTileBytes = bytes[tile];
      summary.fullestIpu = ipu;
      summary.fullestTile = tile;
    }
  }
  if (tiles > 0) summary.meanTileBytes = std::llround(total / tiles);
  return summary;
}

Activity activityIn(StepKind kind) {
  switch (kind) {
    case StepKind::Compute:
      return Activity::Computing;
    case StepKind::Exchange:
    case StepKind::LinkExchange:
      return Activity::Exchanging;
    case StepKind::StreamBegin:
    case StepKind::StreamEnd:
      return Activity::HostSync;
    case StepKind::StreamMid:
      return Activity::HostTransfer;
    default:
      return Activity::WaitingForIpus;
  }
}

/// The overlap and the host time of IPU 0.
class OverlapMeter {
 public:
  void record(const Event& event, StepKind kind) {
    const Activity activity = activityIn(kind);
    Activity before = kind == StepKind::LinkExchange ? Activity::WaitingForIpus : Activity::Waiting;
    if (!hasComputed_) before = Activity::NotStarted;
    concurrency_.advance(event.onIoTiles, before, event.start);
    concurrency_.advance(event.onIoTiles, activity, event.end);

    const std::int64_t cycles = event.end - event.start;
    if (activity == Activity::Computing) computeSetCycles_ += cycles;
    if (activity == Activity::Computing && !event.onIoTiles) hasComputed_ = true;
    if (activity == Activity::HostTransfer) midCycles_ += cycles;
    if (activity == Activity::HostTransfer || activity == Activity::HostSync) hostCycles_[event.onIoTiles] += cycles;
  }

  void finish(Summary& summary) {
    concurrency_.advance(false, Activity::Finished, summary.cycles);
    concurrency_.advance(true, Activity::Finished, summary.cycles);
    summary.computeSetCycles = computeSetCycles_;
    summary.midCycles = midCycles_;
    summary.overlapCycles = concurrency_.cycles(Activity::Computing, Activity::HostTransfer) +
                            concurrency_.cycles(Activity::HostTransfer, Activity::Computing);
    const std::int64_t smaller = std::min(computeSetCycles_, midCycles_);
    summary.overlap = smaller == 0 ? 0 : static_cast<double>(summary.overlapCycles) / smaller;

    HostTime& host = summary.hostTime;
    host = {
        .total = hostCycles_[0] + hostCycles_[1],
        .hidden = ioTilesCopyWhile(Activity::Computing) + ioTilesCopyWhile(Activity::Exchanging),
        .onComputeTiles =
            hostCycles_[0] + ioTilesCopyWhile(Activity::HostSync) + ioTilesCopyWhile(Activity::HostTransfer),
        .beforeCompute = ioTilesCopyWhile(Activity::NotStarted),
        .afterCompute = ioTilesCopyWhile(Activity::Finished),
        .atOtherIpus = ioTilesCopyWhile(Activity::WaitingForIpus),
    };
    host.atHandOver =
        host.total - host.hidden - host.onComputeTiles - host.beforeCompute - host.afterCompute - host.atOtherIpus;
  }

 private:
  std::int64_t ioTilesCopyWhile(Activity ofComputeTiles) const {
    return concurrency_.cycles(ofComputeTiles, Activity::HostSync) +
           concurrency_.cycles(ofComputeTiles, Activity::HostTransfer);
  }

  Concurrency concurrency_;
  bool hasComputed_ = false;
  std::int64_t computeSetCycles_ = 0;
  std::int64_t midCycles_ = 0;
  std::array<std::int64_t, 2> hostCycles_{};  ///< On the compute tiles and on the IO tiles.
};

/// How often one tile group of the first replica ran a step, and for how long in all.
struct Tally {
  std::int64_t group = 0;
  std::int64_t count = 0;
  std::int64_t cycles = 0;
};
using TalliesByStep = std::vector<std::vector<Tally>>;

/// The cycles that the mean compute tile of IPU 0 was busy in a step.
double meanBusyCycles(const StaticProgram& program, const Step& step, const Tally& tally) {
  const auto part = std::ranges::find_if(step.parts, [](const StepPart& p) { return p.ipu == 0 && !p.onIoTiles; });
  if (part == step.parts.end() || part->cyclesByTile < 0) return tally.cycles;
  const std::vector<std::int64_t>& busy = program.tables[part->cyclesByTile].values;
  const double mean =
      std::accumulate(busy.begin(), busy.end(), 0.0) / (program.machine.tilesPerIpu - program.machine.ioTiles);
  return std::min<double>(mean * tally.count, tally.cycles);
}

Breakdown breakDown(const StaticProgram& program, const TalliesByStep& tallies, std::int64_t cycles) {
  std::array<double, static_cast<int>(StepKind::Call) + 1> busy{};
  for (std::size_t index = 0; index < tallies.size(); ++index) {
    const Step& step = program.steps[index];
    for (const Tally& tally : tallies[index]) {
      if (tally.group == 0) busy[static_cast<int>(step.kind)] += meanBusyCycles(program, step, tally);
    }
  }
  const auto in = [&](StepKind kind) { return std::llround(busy[static_cast<int>(kind)]); };
  Breakdown parts{
      .compute = in(StepKind::Compute),
      .exchange = in(StepKind::Exchange),
      .ipuLink = in(StepKind::LinkExchange),
      .hostIo = in(StepKind::StreamBegin) + in(StepKind::StreamMid) + in(StepKind::StreamEnd),
  };
  parts.wait = cycles - parts.compute - parts.exchange - parts.ipuLink - parts.hostIo;
  return parts;
}

LowerBounds lowerBounds(const StaticProgram& program, const TalliesByStep& tallies) {
  const auto busiestGroup = [&](StepKind kind) {
    std::vector<double> byGroup(2 * program.machine.ipusPerReplica);
    for (std::size_t index = 0; index < tallies.size(); ++index) {
      const Step& step = program.steps[index];
      if (step.kind != kind) continue;
      for (const Tally& tally : tallies[index]) byGroup[tally.group] += step.lowerBound * tally.count;
    }
    return std::ranges::max(byGroup);
  };
  return {.compute = busiestGroup(StepKind::Compute),
          .exchange = busiestGroup(StepKind::Exchange),
          .ipuLink = busiestGroup(StepKind::LinkExchange),
          .hostLink = busiestGroup(StepKind::StreamMid)};
}

std::vector<std::int64_t> workByIpu(const StaticProgram& program, const TalliesByStep& tallies) {
  std::vector<std::int64_t> cycles(program.machine.ipusPerReplica);
  for (std::size_t index = 0; index < tallies.size(); ++index) {
    const StepKind kind = program.steps[index].kind;
    if (kind != StepKind::Compute && kind != StepKind::Exchange) continue;
    for (const Tally& tally : tallies[index]) {
      if (tally.group % 2 == 0) cycles[tally.group / 2] += tally.cycles;
    }
  }
  return cycles;
}

double bytesMoved(const Step& step) {
  double bytes = 0;
  for (const StepPart& part : step.parts) {
    bytes += part.bytesIn;
    // What tiles send to one another is counted where it arrives.
    if (step.kind == StepKind::StreamMid) bytes += part.bytesOut;
  }
  return bytes;
}

std::vector<OperationCost> operationCosts(const StaticProgram& program, const TalliesByStep& tallies) {
  std::map<std::int64_t, OperationCost> byIndex;
  for (std::size_t index = 0; index < tallies.size(); ++index) {
    if (tallies[index].empty()) continue;
    const Step& step = program.steps[index];
    const Tally longest = std::ranges::max(tallies[index], {}, &Tally::cycles);
    OperationCost& cost = byIndex[step.operation];
    cost.cycles += longest.cycles;
    if (step.kind == StepKind::Compute) cost.computeCycles += longest.cycles;
    cost.flops += static_cast<double>(step.flops) * longest.count;
    cost.bytes += bytesMoved(step) * longest.count;
  }
  std::vector<OperationCost> costs;
  for (auto& [index, cost] : byIndex) {
    cost.index = index;
    if (index >= 0) cost.operation = program.operations[index];
    costs.push_back(std::move(cost));
  }
  std::ranges::sort(costs, {}, [](const OperationCost& cost) { return std::pair(-cost.cycles, cost.index); });
  return costs;
}

}  // namespace

struct Analyser::Totals {
  TalliesByStep tallies;
  OverlapMeter overlap;
};

Analyser::Analyser(const StaticProgram& program)
    : program_(program), summary_{.machine = program.machine, .memory = summariseMemory(program)} {}

Analyser::~Analyser() = default;

void Analyser::beginRun(const std::string& /*entry*/) {
  totals_ = std::make_unique<Totals>();
  totals_->tallies.resize(program_.steps.size());
}

void Analyser::record(const Event& event) {
  if (event.ipu >= program_.machine.ipusPerReplica) return;
  std::vector<Tally>& tallies = totals_->tallies[event.step];
  auto tally = std::ranges::find(tallies, groupOf(event), &Tally::group);
  if (tally == tallies.end()) tally = tallies.insert(tally, {.group = groupOf(event)});
  ++tally->count;
  tally->cycles += event.end - event.start;
  if (event.ipu == 0) totals_->overlap.record(event, program_.steps[event.step].kind);
}

void Analyser::endRun(std::int64_t cycles) {
  summary_.cycles = cycles;
  summary_.seconds = cycles / program_.machine.clockHz;
  totals_->overlap.finish(summary_);
  summary_.breakdown = breakDown(program_, totals_->tallies, cycles);
  summary_.bounds = lowerBounds(program_, totals_->tallies);
  summary_.workByIpu = workByIpu(program_, totals_->tallies);
  summary_.operations = operationCosts(program_, totals_->tallies);
  totals_.reset();
}

}  // namespace tilestep::traces
