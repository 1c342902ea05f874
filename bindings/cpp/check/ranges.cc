// Whether an overflow or underflow matters is found by experiment: the model runs in float64, with only some values
// confined to the range of their dtype.

#include "bindings/cpp/check/ranges.h"

#include <cmath>

#include "bindings/cpp/check/float64.h"
#include "bindings/cpp/check/tolerances.h"

namespace tilestep {
namespace {

/// An output is ruined if an element moves by this share of the largest in its row.
constexpr double ruinousShare = 0.01;
/// Each takes a bisection to find, and the later ones mostly follow from the first.
constexpr int mostCulprits = 3;

/// A value that leaves its dtype's normal range, at the top or at the bottom.
struct Excursion {
  ProbeId probe;
  bool overflows = false;

  auto operator<=>(const Excursion&) const = default;
};

class WideRun final : public interp::Evaluation {
 public:
  using Watcher = std::function<void(ProbeId, std::int64_t replica, Tensor&)>;

  static Outputs outputsOf(const Trial& trial, const Progress& progress, const Watcher& watcher) {
    const Program& program = trial.reference.program();
    interp::Memory memory = trial.memory();
    HostArrays inputs = trial.step.feed(trial.inputs);
    Outputs outputs;
    RunHooks others{.print = [](const std::string&) {}};
    others.store = [&](StreamId stream, std::int64_t replica, const Tensor& value) {
      outputs[program[stream].name][replica].push_back(value);
    };
    const RunHooks hooks = inputs.hooks(others);
    WideRun run(program, memory, hooks, watcher);
    interp::Walk<Tensor> walk(program, run, program.entry("main"), program.replicas);
    walk.progress = progress;
    walk.complete();
    return outputs;
  }

 private:
  WideRun(const Program& program, interp::Memory& memory, const RunHooks& hooks, const Watcher& watcher)
      : Evaluation(program, memory, hooks), watcher_(watcher) {}

  std::vector<Tensor> perform(const interp::Visit& at, std::vector<Tensor> operands) override {
    return isEffect(at.op.kind) || operands.empty() ? Evaluation::perform(at, operands)
                                                    : computeInFloat64(at, operands);
  }

  void review(const interp::Visit& at, std::vector<Tensor>& results) override {
    for (std::size_t i = 0; i < at.op.outputs.size(); ++i) {
      const ValueInfo& value = at.graph[at.op.outputs[i]];
      if (value.probe && isArithmeticFloat(value.type.dtype) && results[i].dtype() != value.type.dtype) {
        watcher_(value.probe, at.replica, results[i]);
      }
    }
  }

  const Watcher& watcher_;
};

/// `wide`, with its elements beyond one end of the normal range as `dtype` would hold them.
Tensor confined(const Tensor& wide, DType dtype, bool overflows) {
  const auto confine = [overflows, smallest = smallestNormalOf(dtype)](double exact, double held) {
    return (overflows ? std::isinf(held) : std::abs(exact) < smallest) ? held : exact;
  };
  return mapped(confine, wide, wide.converted(dtype).converted(DType::Float64));
}

bool isRuined(const Tensor& changed, const Tensor& exact) {
  const std::vector<double> actuals = changed.toDoubles(), expecteds = exact.toDoubles();
  const std::size_t width = exact.rank() == 0 ? 1 : exact.shape().back();
  for (std::size_t start = 0; start < expecteds.size(); start += width) {
    const double allowed = ruinousShare * largestMagnitude(std::span(expecteds).subspan(start, width));
    for (std::size_t i = start; i < start + width; ++i) {
      if (std::isfinite(expecteds[i]) && !(std::abs(actuals[i] - expecteds[i]) <= allowed)) return true;
    }
  }
  return false;
}

class RangeStudy {
 public:
  RangeStudy(const Trial& trial, const Progress& progress) : trial_(trial) {
    exact_ = WideRun::outputsOf(trial, progress, std::bind_front(&RangeStudy::note, this));
    if (progress) waiting_ = [progress](double /*done*/) { progress(1); };
  }

  const Outputs& exactOutputs() const { return exact_; }

  /// The first excursion that ruins an output, together with those before it, is a culprit. The others go on trial
  /// again without it.
  std::vector<RangeLoss> losses() {
    std::vector<Excursion> suspects = order_;
    std::size_t cleared = 0;
    std::set<Excursion> settled;
    for (int culprits = 0; culprits < mostCulprits && cleared < suspects.size(); ++culprits) {
      std::size_t guilty = suspects.size();
      std::vector<std::string> ruined = ruinedBy(suspects);
      if (ruined.empty()) cleared = guilty;
      while (guilty - cleared > 1) {
        const std::size_t middle = (cleared + guilty) / 2;
        std::vector<std::string> found = ruinedBy(std::span(suspects).first(middle));
        (found.empty() ? cleared : guilty) = middle;
        if (!found.empty()) ruined = std::move(found);
      }
      if (ruined.empty()) break;
      losses_.at(suspects[cleared]).ruins = std::move(ruined);
      settled.insert(suspects[cleared]);
      suspects.erase(suspects.begin() + cleared);
    }
    settled.insert(suspects.begin(), suspects.begin() + cleared);

    std::vector<RangeLoss> losses;
    for (const Excursion& excursion : order_) {
      const RangeLoss& loss = losses_.at(excursion);
      // Nearly every float16 tensor has some subnormal elements.
      if (settled.contains(excursion) && (loss.elements > 0 || !loss.ruins.empty())) losses.push_back(loss);
    }
    return losses;
  }

 private:
  void note(ProbeId probe, std::int64_t replica, const Tensor& wide) {
    const auto& [name, op, type] = trial_.reference[probe];
    const std::int64_t occurrence = occurrences_[{probe, replica}]++;
    for (const bool overflows : {true, false}) {
      const Tensor held = confined(wide, type.dtype, overflows);
      if (held == wide) continue;
      const auto isLost = [](double exact, double kept) { return kept != exact && (kept == 0 || std::isinf(kept)); };
      const Excursion excursion{probe, overflows};
      const auto [loss, isNew] = losses_.try_emplace(excursion, RangeLoss{{name, op, replica, occurrence}, overflows});
      if (isNew) order_.push_back(excursion);
      const Tensor lost = mapped(isLost, wide, held);
      loss->second.elements += std::ranges::count(lost.as<double>(), 1);
    }
  }

  std::vector<std::string> ruinedBy(std::span<const Excursion> excursions) const {
    const std::set<Excursion> chosen(excursions.begin(), excursions.end());
    const Outputs outputs = WideRun::outputsOf(trial_, waiting_, [&](ProbeId probe, std::int64_t, Tensor& wide) {
      for (const bool overflows : {true, false}) {
        if (chosen.contains({probe, overflows})) wide = confined(wide, trial_.reference[probe].type.dtype, overflows);
      }
    });
    std::vector<std::string> ruined;
    for (const auto& [name, byReplica] : outputs) {
      const auto survives = [&exact = exact_.at(name)](const auto& items) {
        return std::ranges::equal(items.second, exact.at(items.first), std::not_fn(isRuined));
      };
      if (!std::ranges::all_of(byReplica, survives)) ruined.push_back(name);
    }
    return ruined;
  }

  const Trial& trial_;
  Progress waiting_;
  std::map<std::pair<ProbeId, std::int64_t>, std::int64_t> occurrences_;
  std::vector<Excursion> order_;
  std::map<Excursion, RangeLoss> losses_;
  Outputs exact_;
};

}  // namespace

void studyInFloat64(const Trial& trial, const Trial* original, const Outputs& actual, const Progress& progress,
                    CheckResult& result) {
  RangeStudy study(trial, progress);
  const Progress waiting = progress ? [&](double /*done*/) { progress(1); } : Progress{};
  const Outputs exacts = original != nullptr
                             ? WideRun::outputsOf(*original, waiting, [](ProbeId, std::int64_t, Tensor&) {})
                             : study.exactOutputs();
  for (const auto& [name, byReplica] : actual) {
    for (const auto& [replica, items] : byReplica) {
      for (std::size_t i = 0; i < items.size(); ++i) {
        const Tensor& exact = exacts.at(name).at(replica).at(i);
        const Difference error = compare(items[i], exact);
        Difference& worst = result.outputErrors.try_emplace(name, error).first->second;
        if (error.normwise > worst.normwise) worst = error;
      }
    }
  }
  result.rangeLosses = study.losses();
}

}  // namespace tilestep
