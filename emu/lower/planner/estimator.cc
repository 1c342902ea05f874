#include "emu/lower/planner/estimator.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "emu/device/timing_rules.h"

namespace tilestep::emu {
namespace {

/// About what one more turn adds to a tile's code and vertex state.
constexpr double codeBytesPerTurn = 256;
/// The machine charges nothing for a run of a box, but more runs take more exchange code. So of nearly equal plans the
/// one with longer rows wins: a run counts as part of a cycle, and all of them as less than a share of the plan's time.
constexpr double cyclesPerRun = 0.5, mostForRuns = 0.04;

}  // namespace

std::int64_t partsOf(const Shape& loops, const Shape& block) {
  return std::inner_product(loops.begin(), loops.end(), block.begin(), std::int64_t{1}, std::multiplies(),
                            [](std::int64_t length, std::int64_t size) { return ceilDiv(length, size); });
}

Estimator::Estimator(const Target& target, const Kernel& kernel, std::int64_t tiles, Budget budget, const Shape& turn)
    : target_(target),
      kernel_(kernel),
      tiles_(tiles),
      budget_(budget),
      turn_(turn),
      resultsPerTile_(ceilDiv(product({turn.begin() + kernel.reducedLoops, turn.end()}), tiles)),
      resultBytes_(std::reduce(kernel.outputBytes.begin(), kernel.outputBytes.end())),
      regrouping_(kernel.vertex->peakRate(target) > 0 ? target.amp.regroupingCycles : 0_cycles) {
  for (const std::int64_t loop : range(std::ssize(turn))) {
    (loop < kernel.reducedLoops ? termTurns_ : resultTurns_) *= ceilDiv(kernel.loops[loop], turn[loop]);
  }
}

Plan Estimator::planOf(const Shape& block, const std::vector<bool>& resident) const {
  const auto [cycles, bytes, fits] = estimate(block, resident);
  return {turn_, block, cycles, bytes, fits};
}

double Estimator::costOf(const Shape& block, const std::vector<bool>& resident) const {
  constexpr double prohibitive = 1e13;
  // Leaving as many partials as there were terms gets nowhere, however little memory it takes.
  const auto isSingle = [](std::int64_t size) { return size == 1; };
  const auto reducesNothing = [&](const Shape& sizes) {
    return std::all_of(sizes.begin(), sizes.begin() + kernel_.reducedLoops, isSingle);
  };
  if (reducesNothing(block) && !reducesNothing(turn_) && !kernel_.isExact) {
    return std::numeric_limits<double>::infinity();
  }
  const auto [cycles, bytes, fits] = estimate(block, resident);
  return fits ? cycles : prohibitive * (1 + bytes);
}

double Estimator::exchangeCycles(double portCycles) const {
  if (portCycles == 0) return 0;
  return (barrierCycles(target_, tiles_ - 1) + target_.exchange.latencyCycles).real() + portCycles;
}

Estimator::Estimate Estimator::estimate(const Shape& block, const std::vector<bool>& resident) const {
  std::int64_t partials = 1, results = 1, parts = 1, innermostCut = -1;
  for (std::int64_t loop = 0; loop < std::ssize(block); ++loop) {
    const std::int64_t loopParts = ceilDiv(turn_[loop], block[loop]);
    if (loop < kernel_.reducedLoops) {
      partials *= loopParts;
    } else {
      results *= block[loop];
    }
    parts *= loopParts;
    if (loopParts > 1) innermostCut = loop;
  }
  const bool canPair = innermostCut >= 0 && ceilDiv(turn_[innermostCut], block[innermostCut]) % 2 == 0;
  const bool isPartial = partials > 1 || termTurns_ > 1;
  const std::int64_t elementBytes = isPartial ? kernel_.combination.partialBytes : resultBytes_;
  const auto outputBytes = static_cast<double>(results * elementBytes);

  double fetchedBytes = 0, residentBytes = 0, portCycles = 0, runs = 0;
  bool isInPlace = kernel_.updatesFirstInput;
  for (std::size_t i = 0; i < kernel_.inputs.size(); ++i) {
    const auto& [view, access] = kernel_.inputs[i];
    const auto boxBytes = static_cast<double>(access.elements(block) * view->elementBytes);
    const bool isResident = i < resident.size() && resident[i];
    const bool isOverwritten = isResident && boxBytes == outputBytes && std::ranges::count(kernel_.expendable, i) > 0;
    isInPlace = isInPlace || isOverwritten;
    (isResident ? residentBytes : fetchedBytes) += boxBytes;
    if (isResident) continue;
    runs += access.runs(block, view->shape, view->shape);
    const bool paired = canPair && !access.uses(innermostCut);
    portCycles += boxBytes / (paired ? target_.exchange.pairedRate() : target_.exchange.bytesPerCycle).real();
  }
  const Vertex& vertex = isPartial ? *kernel_.partialVertex : *kernel_.vertex;
  // Between equal plans, the one on fewer tiles sends fewer messages.
  double cycles = exchangeCycles(portCycles) + vertex.cost(target_, block).total(target_).real() +
                  static_cast<double>(parts) / static_cast<double>(tiles_ + 1);
  cycles += runs / (1 / cyclesPerRun + runs / (mostForRuns * cycles));
  if (portCycles > 0) cycles += regrouping_.real();
  double temporaries = fetchedBytes + (isInPlace ? 0 : outputBytes);
  const auto include = [&](Estimate later) {
    cycles += later.cycles;
    temporaries = std::max(temporaries, later.bytes);
  };

  // What earlier turns have left behind counts against the room, but not against the user's cap.
  const auto perTile = static_cast<double>(partials > 1 ? resultsPerTile_ : results);
  const double left = static_cast<double>((resultTurns_ - 1) * resultBytes_) * perTile;
  if (partials > 1) include(combining(outputBytes, partials));
  if (termTurns_ > 1) {
    const double stacked = static_cast<double>(termTurns_ * elementBytes) * perTile;
    cycles *= static_cast<double>(termTurns_);
    temporaries += stacked;
    include(combining(stacked, termTurns_));
  }
  const double code = codeBytesPerTurn * static_cast<double>(termTurns_ * resultTurns_ - 1);
  const double bytes = temporaries + left + code;
  const bool isCapped = budget_.cap < target_.tile.memoryBytes && temporaries + residentBytes > budget_.cap.real();
  return {cycles * static_cast<double>(resultTurns_), bytes, bytes <= budget_.room.real() && !isCapped};
}

/// Every tile sends its partials, and each hears all those of its share of the results.
Estimator::Estimate Estimator::combining(double heldBytes, std::int64_t partials) const {
  const Combination& combination = kernel_.combination;
  const auto heardBytes = static_cast<double>(resultsPerTile_ * partials * combination.partialBytes);
  return {exchangeCycles(std::max(heldBytes, heardBytes) / target_.exchange.bytesPerCycle.real()) +
              combination.vertex->cost(target_, {partials, resultsPerTile_}).total(target_).real(),
          heardBytes + std::max(heldBytes, static_cast<double>(resultsPerTile_ * resultBytes_))};
}

}  // namespace tilestep::emu
