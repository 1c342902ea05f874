#include "emu/lower/planner/estimator.h"

#include <algorithm>
#include <limits>

#include "emu/device/timing_rules.h"
#include "emu/vertices/costs.h"

namespace tilestep::emu {

Estimator::Estimator(const Target& target, const Kernel& kernel, std::int64_t tiles)
    : target_(target),
      kernel_(kernel),
      tiles_(tiles),
      budget_(kernel.memoryProportion * (target.tile.memoryBytes - target.tile.reservedBytes).real()) {}

KernelLowering::Plan Estimator::planOf(const Shape& block) const {
  const auto [cycles, bytes] = estimate(block, {});
  return {block, cycles, bytes <= budget_};
}

double Estimator::costOf(const Shape& block, const std::vector<bool>& resident) const {
  constexpr double prohibitive = 1e13;
  // Leaving as many partials as there were terms gets nowhere, however little memory it takes.
  const auto isSingle = [](std::int64_t size) { return size == 1; };
  const auto reducesNothing = [&](const Shape& sizes) {
    return std::all_of(sizes.begin(), sizes.begin() + kernel_.reducedLoops, isSingle);
  };
  if (reducesNothing(block) && !reducesNothing(kernel_.loops) && !kernel_.isExact) {
    return std::numeric_limits<double>::infinity();
  }
  const auto [cycles, bytes] = estimate(block, resident);
  return bytes <= budget_ ? cycles : prohibitive * (1 + bytes / std::max(budget_, 1.0));
}

double Estimator::exchangeCycles(double portCycles) const {
  if (portCycles == 0) return 0;
  return (barrierCycles(target_, tiles_ - 1) + target_.exchange.latencyCycles).real() + portCycles;
}

Estimator::Estimate Estimator::estimate(const Shape& block, const std::vector<bool>& resident) const {
  std::int64_t partials = 1, results = 1, parts = 1, innermostCut = -1;
  for (std::int64_t loop = 0; loop < std::ssize(block); ++loop) {
    const std::int64_t loopParts = ceilDiv(kernel_.loops[loop], block[loop]);
    if (loop < kernel_.reducedLoops) {
      partials *= loopParts;
    } else {
      results *= block[loop];
    }
    parts *= loopParts;
    if (loopParts > 1) innermostCut = loop;
  }
  const bool canPair = innermostCut >= 0 && ceilDiv(kernel_.loops[innermostCut], block[innermostCut]) % 2 == 0;

  double bytes = 0, portCycles = 0;
  for (std::size_t i = 0; i < kernel_.inputs.size(); ++i) {
    const auto& [view, access] = kernel_.inputs[i];
    const auto boxBytes = static_cast<double>(access.elements(block) * view->elementBytes);
    bytes += boxBytes;
    if (i < resident.size() && resident[i]) continue;
    const bool paired = canPair && !access.uses(innermostCut);
    portCycles +=
        boxBytes /
        std::max(target_.exchange.bytesPerCycle, paired ? target_.exchange.pairedBytesPerCycle : 0_bytes).real();
  }
  const Vertex& vertex = partials > 1 ? *kernel_.partialVertex : *kernel_.vertex;
  double cycles = exchangeCycles(portCycles) + vertex.cost(target_, block).total(target_).real();
  const auto resultBytes =
      static_cast<double>(results * (partials > 1 ? kernel_.partialBytes : kernel_.outputBytes[0]));
  if (partials > 1) cycles += reductionCycles(resultBytes, partials, parts);
  // Between equal plans, the one on fewer tiles sends fewer messages.
  return {cycles + static_cast<double>(parts) / static_cast<double>(tiles_ + 1), bytes + resultBytes};
}

/// Every tile sends its partials, and some tile hears at least one from each part of the cut.
double Estimator::reductionCycles(double sentBytes, std::int64_t partials, std::int64_t parts) const {
  const double heardBytes = std::max(sentBytes * static_cast<double>(parts) / static_cast<double>(tiles_),
                                     static_cast<double>(partials * kernel_.partialBytes));
  const auto issues = static_cast<std::int64_t>(heardBytes) / target_.tile.copyBytesPerCycle.count();
  return exchangeCycles(std::max(sentBytes, heardBytes) / target_.exchange.bytesPerCycle.real()) +
         copyCost(target_, issues).total(target_).real();
}

}  // namespace tilestep::emu
