// Biases and activations go on from the product before them, while its results are still in registers. They stay steps
// of their own, so that values, probes and the profile's ops are unchanged, and only their cost falls.

#include <algorithm>
#include <set>
#include <utility>

#include "emu/lower/lower.h"

namespace tilestep::emu {
namespace {

/// What is fetched early lies beside the product's own operands, so it has to be small. Assumed.
constexpr Bytes mostFetchedEarly = 4_KiB;

/// Is shown the steps of one sequence, in their order.
class Joiner {
 public:
  explicit Joiner(DeviceProgram& device) : device_(device) {}

  void visit(Step& step) {
    if (step.is<Probe>()) return;
    if (step.is<ComputeSet>()) {
      visitComputeSet(step);
    } else if (step.is<Exchange>()) {
      if (std::exchange(fetch_, &step) != nullptr) chain_ = {};
    } else {
      chain_ = {};
      fetch_ = nullptr;
    }
  }

 private:
  /// A product's last compute set, and those that have joined it.
  struct Chain {
    const Step* last = nullptr;
    Step* fetch = nullptr;       ///< The exchange just before the first of them.
    std::set<BufferId> written;  ///< From that exchange on.
  };

  void visitComputeSet(Step& step) {
    auto& set = std::get<ComputeSet>(step.action);
    Step* const fetch = std::exchange(fetch_, nullptr);
    if (canJoin(step) && (fetch == nullptr || canFetchEarly(*fetch))) {
      if (fetch != nullptr) fetchEarly(*fetch);
      set.isJoined = true;
      step.name += ", joined";
    } else {
      // A product ends in its own vertex, or in one that sums its partials.
      if (set.vertex->peakRate(device_.target) > 0) product_ = step.operation;
      chain_ = {.fetch = fetch};
      if (step.operation != product_) return;
      if (fetch != nullptr) noteWrites(*fetch);
    }
    chain_.last = &step;
    noteWrites(step);
  }

  void noteWrites(const Step& step) {
    for (const BufferId buffer : buffersOf(step).writes) chain_.written.insert(buffer);
  }

  bool canJoin(const Step& step) const {
    if (chain_.last == nullptr || chain_.last->places != step.places) return false;
    const ComputeSet &set = *step.as<ComputeSet>(), &last = *chain_.last->as<ComputeSet>();
    return set.vertex->joinedCost(device_.target, set.grid.block) && last.grid.tiles() == set.grid.tiles() &&
           std::ranges::count(set.inputs, last.outputs[0], &VertexOperand::buffer) > 0;
  }

  bool canFetchEarly(const Step& exchange) const {
    if (chain_.fetch == nullptr || chain_.fetch->places != exchange.places) return false;
    const BufferUses uses = buffersOf(exchange);
    Bytes bytes;
    for (const BufferId buffer : uses.writes) {
      if (device_[buffer].kind != traces::BufferKind::Message || chain_.written.contains(buffer)) return false;
      bytes += device_[buffer].bytes;
    }
    return bytes <= mostFetchedEarly &&
           std::ranges::none_of(uses.reads, [&](BufferId buffer) { return chain_.written.contains(buffer); });
  }

  /// Leaves an empty sequence in the exchange's place.
  void fetchEarly(Step& exchange) {
    noteWrites(exchange);
    std::ranges::move(std::get<Exchange>(exchange.action).transfers,
                      std::back_inserter(std::get<Exchange>(chain_.fetch->action).transfers));
    exchange = {};
  }

  DeviceProgram& device_;
  std::optional<std::int64_t> product_;  ///< The operation of the latest one.
  Step* fetch_ = nullptr;                ///< An exchange that no compute set has followed yet.
  Chain chain_;
};

}  // namespace

void joinSteps(DeviceProgram& device) {
  for (const Step& parent : device.steps) {
    if (!parent.is<Sequence>()) continue;
    Joiner joiner(device);
    for (const StepId child : parent.children) joiner.visit(device[child]);
  }
}

}  // namespace tilestep::emu
