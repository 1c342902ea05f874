#include "ir/passes/training/update_order.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "ir/passes/refusal.h"

namespace tilestep::passes {
namespace {

std::int64_t ipuOf(const TrainedWeight* weight) { return weight->context.place().ipu; }
std::optional<std::int64_t>& roundOf(TrainedWeight* weight) { return weight->context.annotations.executionPhase; }

/// A round has at most one weight of each IPU. The smallest go first.
void assignRounds(UpdateGroup weights, UpdateSchedule schedule) {
  std::ranges::stable_sort(weights, {}, [](const TrainedWeight* weight) { return weight->type.bytes(); });
  std::map<std::pair<std::int64_t, Shape>, std::int64_t> taken;
  std::map<std::pair<std::int64_t, Shape>, std::int64_t> rounds;
  for (TrainedWeight* weight : weights) {
    const Shape shape = schedule == UpdateSchedule::OverlapMemory ? weight->type.shape : Shape{};
    const std::int64_t turn = taken[{ipuOf(weight), shape}]++;
    roundOf(weight) = rounds.try_emplace({turn, shape}, std::ssize(rounds) + 1).first->second;
  }
}

std::vector<UpdateGroup> merged(const UpdateGroup& weights, const Training& training) {
  using Key = std::tuple<Place, std::optional<std::int64_t>, std::optional<std::int64_t>, DType, std::int64_t,
                         std::int64_t, bool, std::string>;
  struct Open {
    std::size_t group;
    std::int64_t bytes = 0;
  };
  std::vector<UpdateGroup> groups;
  std::map<Key, Open> open;
  for (TrainedWeight* weight : weights) {
    const bool isSpecial = training.optimizer.specific.contains(weight->name) || weight->isReduced;
    const Key key{weight->context.place(), weight->context.stage,  roundOf(weight),  weight->type.dtype,
                  weight->sharers.size,    weight->sharers.stride, weight->averages, isSpecial ? weight->name : ""};
    const auto [entry, isNew] = open.try_emplace(key, Open{groups.size()});
    if (isNew) groups.emplace_back();
    groups[entry->second.group].push_back(weight);
    entry->second.bytes += weight->type.bytes();
    if (entry->second.bytes >= training.mergedUpdateBytes.value_or(0)) open.erase(entry);
  }
  return groups;
}

}  // namespace

std::vector<UpdateGroup> orderUpdates(std::vector<TrainedWeight>& weights, const StepOptions& options,
                                      const Locator& locator) {
  const Training& training = *options.training;
  if (training.mergedUpdateBytes && training.optimizer.rule != UpdateRule::Sgd && !weights.empty()) {
    throw Refusal("unmergeable_update", "only SGD's updates can be merged, so not that of '{}'", weights[0].name);
  }
  UpdateGroup order, overlapped;
  for (TrainedWeight& weight : weights) order.push_back(&weight);
  if (options.innerBatches == 1) {
    if (training.mergedUpdateBytes) std::ranges::stable_sort(order, {}, &TrainedWeight::last);
    return merged(order, training);
  }

  for (TrainedWeight* weight : order) {
    roundOf(weight) = 0;
    if (training.updateSchedule >= UpdateSchedule::OverlapCycles &&
        std::ranges::count(training.unscheduledIpus, ipuOf(weight)) == 0 &&
        locator.updatesOffChip(weight->name, weight->type.elements())) {
      overlapped.push_back(weight);
    }
  }
  assignRounds(overlapped, training.updateSchedule);
  if (training.updateSchedule == UpdateSchedule::Serial && options.pipelining != Pipelining::Off) {
    std::ranges::stable_sort(order, {}, ipuOf);
  }
  std::ranges::stable_sort(order, {}, roundOf);
  return merged(order, training);
}

}  // namespace tilestep::passes
