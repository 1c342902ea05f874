#include "traces/summary.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "traces/concurrency.h"
#include "traces/format.h"

namespace tilestep::traces {
namespace {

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

/// Adds what a total has gained since it was `earlier`, `times` more times.
void moveOn(std::int64_t& total, std::int64_t earlier, std::int64_t times) { total += times * (total - earlier); }

/// The overlap and the host time of one IPU.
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

  void repeat(const OverlapMeter& earlier, std::int64_t times) {
    concurrency_.repeat(earlier.concurrency_, times);
    moveOn(computeSetCycles_, earlier.computeSetCycles_, times);
    moveOn(midCycles_, earlier.midCycles_, times);
    for (const bool ioTiles : {false, true}) moveOn(hostCycles_[ioTiles], earlier.hostCycles_[ioTiles], times);
  }

  void finish(IpuSummary& summary, std::int64_t cycles) {
    concurrency_.advance(false, Activity::Finished, cycles);
    concurrency_.advance(true, Activity::Finished, cycles);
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

/// The cycles that the mean compute tile of a group was busy in a step.
double meanBusyCycles(const StaticProgram& program, const Step& step, const Tally& tally) {
  const auto part =
      std::ranges::find_if(step.parts, [&](const StepPart& p) { return p.ipu == tally.group / 2 && !p.onIoTiles; });
  if (part == step.parts.end() || part->cyclesByTile < 0) return tally.cycles;
  const std::vector<std::int64_t>& busy = program.tables[part->cyclesByTile].values;
  const double mean =
      std::accumulate(busy.begin(), busy.end(), 0.0) / (program.machine.tilesPerIpu - program.machine.ioTiles);
  return std::min<double>(mean * tally.count, tally.cycles);
}

void breakDown(const StaticProgram& program, const TalliesByStep& tallies, Summary& summary) {
  std::vector<std::array<double, static_cast<int>(StepKind::Call) + 1>> busy(summary.ipus.size());
  for (std::size_t index = 0; index < tallies.size(); ++index) {
    const Step& step = program.steps[index];
    for (const Tally& tally : tallies[index]) {
      if (tally.group % 2 == 0) {
        busy[tally.group / 2][static_cast<int>(step.kind)] += meanBusyCycles(program, step, tally);
      }
    }
  }
  for (std::size_t ipu = 0; ipu < busy.size(); ++ipu) {
    const auto in = [&](StepKind kind) { return std::llround(busy[ipu][static_cast<int>(kind)]); };
    Breakdown& parts = summary.ipus[ipu].breakdown = {
        .compute = in(StepKind::Compute),
        .exchange = in(StepKind::Exchange),
        .ipuLink = in(StepKind::LinkExchange),
        .hostIo = in(StepKind::StreamBegin) + in(StepKind::StreamMid) + in(StepKind::StreamEnd),
    };
    parts.wait = summary.cycles - parts.compute - parts.exchange - parts.ipuLink - parts.hostIo;
  }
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

std::vector<OperationCost> operationCosts(const StaticProgram& program, const TalliesByStep& tallies,
                                          const std::vector<std::int64_t>& waits) {
  std::map<std::int64_t, OperationCost> byIndex;
  for (std::size_t index = 0; index < tallies.size(); ++index) {
    if (tallies[index].empty()) continue;
    const Step& step = program.steps[index];
    const Tally longest = std::ranges::max(tallies[index], {}, &Tally::cycles);
    const std::int64_t cycles = longest.cycles + waits[index];
    const auto charge = [&](std::int64_t operation, std::int64_t own, double share) {
      OperationCost& cost = byIndex[operation];
      cost.cycles += own;
      if (step.kind == StepKind::Compute) cost.computeCycles += own;
      cost.flops += share * static_cast<double>(step.flops) * longest.count;
      cost.bytes += share * bytesMoved(step) * longest.count;
    };
    double all = 0, before = 0;
    for (const Share& share : step.shares) all += share.bytes;
    if (all == 0) {
      charge(step.operation, cycles, 1);
      continue;
    }
    // Rounding the running total loses no cycle.
    const auto cyclesUpTo = [&](double bytes) { return std::llround(cycles * (bytes / all)); };
    for (const Share& share : step.shares) {
      charge(share.operation, cyclesUpTo(before + share.bytes) - cyclesUpTo(before), share.bytes / all);
      before += share.bytes;
    }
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
  std::vector<OverlapMeter> meters;  ///< By IPU.
  /// By step: for how long no step of the replica had ended when this barrier between replicas began.
  std::vector<std::int64_t> waits;
  std::int64_t latestEnd = 0;
};

Analyser::Analyser(const StaticProgram& program) : program_(program) {
  summary_.machine = program.machine;
  summary_.options = program.options;
  summary_.memory = summariseMemory(program);
}

Analyser::~Analyser() = default;

void Analyser::beginRun(const std::string& /*entry*/) {
  totals_ = std::make_unique<Totals>();
  totals_->tallies.resize(program_.steps.size());
  totals_->waits.resize(program_.steps.size());
  totals_->meters.resize(program_.machine.ipusPerReplica);
}

void Analyser::record(const Event& event) {
  if (event.ipu >= program_.machine.ipusPerReplica) return;
  std::vector<Tally>& tallies = totals_->tallies[event.step];
  auto tally = std::ranges::find(tallies, groupOf(event), &Tally::group);
  if (tally == tallies.end()) tally = tallies.insert(tally, {.group = groupOf(event)});
  ++tally->count;
  tally->cycles += event.end - event.start;
  const StepKind kind = program_.steps[event.step].kind;
  if (kind == StepKind::LinkExchange) {
    totals_->waits[event.step] += std::max<std::int64_t>(event.start - totals_->latestEnd, 0);
  }
  totals_->latestEnd = event.end;
  totals_->meters[event.ipu].record(event, kind);
}

Recorder::Repeater Analyser::beginPeriod() {
  return [&totals = *totals_, earlier = *totals_](std::int64_t times) {
    for (std::size_t step = 0; step < totals.tallies.size(); ++step) {
      for (std::size_t i = 0; i < earlier.tallies[step].size(); ++i) {
        moveOn(totals.tallies[step][i].count, earlier.tallies[step][i].count, times);
        moveOn(totals.tallies[step][i].cycles, earlier.tallies[step][i].cycles, times);
      }
      moveOn(totals.waits[step], earlier.waits[step], times);
    }
    for (std::size_t ipu = 0; ipu < totals.meters.size(); ++ipu) totals.meters[ipu].repeat(earlier.meters[ipu], times);
    moveOn(totals.latestEnd, earlier.latestEnd, times);
  };
}

void Analyser::endRun(std::int64_t cycles) {
  summary_.cycles = cycles;
  summary_.seconds = cycles / program_.machine.clockHz;
  summary_.ipus.clear();
  for (OverlapMeter& meter : totals_->meters) meter.finish(summary_.ipus.emplace_back(), cycles);
  breakDown(program_, totals_->tallies, summary_);
  static_cast<IpuSummary&>(summary_) = summary_.ipus.front();
  summary_.bounds = lowerBounds(program_, totals_->tallies);
  summary_.workByIpu = workByIpu(program_, totals_->tallies);
  summary_.operations = operationCosts(program_, totals_->tallies, totals_->waits);
  totals_.reset();
}

}  // namespace tilestep::traces
