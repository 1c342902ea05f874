#include "emu/lower/planner/plan_search.h"

#include <algorithm>
#include <cmath>

#include "emu/lower/planner/block_search.h"
#include "emu/lower/planner/estimator.h"
#include "ir/base/interruption.h"

namespace tilestep::emu {
namespace {

constexpr Bytes boundless{std::int64_t{1} << 60};
constexpr Budget noBudget{boundless, boundless};

/// More turns are tried for a plan that fits only if fitting has made it this much slower.
constexpr double notablySlower = 1.1;
/// What `aligned` will give up for each piece fewer that a tile hears.
constexpr double cyclesPerPiece = 2;

std::string nameOf(const Kernel& kernel) { return kernel.key.empty() ? kernel.vertex->name() : kernel.key; }

/// The numbers that a plan depends on.
Ints signatureOf(const Kernel& kernel, std::int64_t tiles) {
  Ints numbers{tiles, std::ssize(kernel.loops), std::ssize(kernel.inputs)};
  for (const Ints* more : {&kernel.loops, &kernel.outputBytes}) {
    numbers.insert(numbers.end(), more->begin(), more->end());
  }
  for (const auto& [view, access] : kernel.inputs) {
    numbers.insert(numbers.end(), {view->elementBytes, view->rank()});
    for (const AxisAccess& axis : access.axes) numbers.push_back(axis.loop);
  }
  return numbers;
}

bool isBetter(const Plan& plan, const Plan& other) {
  if (plan.fits != other.fits) return plan.fits;
  return plan.fits ? plan.cycles < other.cycles : plan.bytes < other.bytes;
}

/// `turn` made about `factor` times shorter along one loop, if that can be done.
std::optional<Shape> shortened(const Kernel& kernel, Shape turn, std::int64_t loop, double factor) {
  const std::int64_t length = kernel.loops[loop], grain = kernel.grains[loop], before = ceilDiv(length, turn[loop]);
  if (grain == wholeLoop) return {};
  const std::int64_t wanted = std::max<std::int64_t>(before + ceilDiv(before, 3), std::llround(before * factor));
  const std::int64_t allowed = mostTurns / (partsOf(kernel.loops, turn) / before);
  std::int64_t size = ceilDiv(length, std::min(wanted, allowed));
  if (size > grain && roundUp(size, grain) < turn[loop]) size = roundUp(size, grain);
  // Turns of one term each would leave as many partials as there were terms.
  if (loop < kernel.reducedLoops) size = std::max<std::int64_t>(size, 2);
  if (size >= turn[loop]) return {};
  turn[loop] = size;
  return turn;
}

}  // namespace

const Plan& PlanSearch::within(const Kernel& kernel, std::int64_t tiles, Budget budget) {
  const std::tuple key{nameOf(kernel), signatureOf(kernel, tiles), budget};
  if (const auto known = plans_.find(key); known != plans_.end()) return known->second;
  if (budget == noBudget) return plans_[key] = cut(kernel, tiles, noBudget, kernel.loops);

  // The same plan serves every budget that it fits, so memory has no say in the order of sums until it runs short.
  const Plan& unbounded = within(kernel, tiles, noBudget);
  const bool fits = Estimator(target_, kernel, tiles, budget, kernel.loops).planOf(unbounded.block).fits;
  return plans_[key] = fits ? unbounded : squeeze(kernel, tiles, budget, unbounded);
}

Shape PlanSearch::aligned(const Kernel& kernel, std::int64_t tiles, Budget budget, const Shape& block) {
  if (!kernel.followsFirstInput || kernel.inputs.empty()) return block;
  const View& view = kernel.inputs.front().view;
  const Access& access = kernel.inputs.front().access;
  if (view->kind != ViewNode::Kind::Blocks) return block;
  const Shape& held = view->layout.block;
  const auto [entry, isNew] =
      alignedBlocks_.try_emplace({nameOf(kernel), signatureOf(kernel, tiles), budget, held, block}, block);
  Shape& best = entry->second;
  if (!isNew) return best;

  const Estimator estimator(target_, kernel, tiles, budget, kernel.loops);
  const auto costOf = [&](const Shape& trial) {
    return estimator.costOf(trial) + cyclesPerPiece * access.runs(trial, view->shape, held);
  };
  Shape asHeld = block;
  for (const std::int64_t axis : range(view->rank())) {
    if (const std::int64_t loop = access.axes[axis].loop; loop >= kernel.reducedLoops) asHeld[loop] = held[axis];
  }
  for (const Shape& start : {block, asHeld}) {
    if (partsOf(kernel.loops, start) > tiles) continue;
    const Shape found = improveBlock(kernel.loops, kernel.grains, tiles, start, kernel.reducedLoops, costOf);
    if (costOf(found) < costOf(best)) best = found;
  }
  return best;
}

Plan PlanSearch::cut(const Kernel& kernel, std::int64_t tiles, Budget budget, const Shape& turn) const {
  interruptionPoint();
  const Estimator estimator(target_, kernel, tiles, budget, turn);
  return estimator.planOf(
      searchBlock(turn, kernel.grains, tiles, [&](const Shape& block) { return estimator.costOf(block); }));
}

/// Shortens the turns along whichever loop gains the most, for as long as any does.
Plan PlanSearch::squeeze(const Kernel& kernel, std::int64_t tiles, Budget budget, const Plan& unbounded) const {
  Plan atOnce = cut(kernel, tiles, budget, kernel.loops);
  if (kernel.updatesFirstInput) return atOnce;
  Plan best = atOnce;
  while (!best.fits || best.cycles > notablySlower * unbounded.cycles) {
    constexpr double longestStride = 4;
    const double excess = std::min(longestStride, best.bytes / std::max(1.0, std::min(budget.room, budget.cap).real()));
    const Shape turn = best.turn;
    for (const std::int64_t position : range(std::ssize(turn))) {
      // Between equals the result's outermost axis wins, so that neighbouring ops tend to take the same turns.
      const std::int64_t loop = (kernel.reducedLoops + position) % std::ssize(turn);
      const std::optional<Shape> shorter = shortened(kernel, turn, loop, excess);
      if (!shorter) continue;
      if (Plan trial = cut(kernel, tiles, budget, *shorter); isBetter(trial, best)) best = std::move(trial);
    }
    if (best.turn == turn) break;
  }
  // An op that is sure to be refused is not worth lowering many times over.
  return best.bytes > target_.tile.memoryBytes.real() ? atOnce : best;
}

}  // namespace tilestep::emu
