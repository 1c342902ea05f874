#pragma once

#include <deque>

#include "bindings/cpp/check/estimate.h"
#include "bindings/cpp/check/findings.h"
#include "bindings/cpp/check/reference.h"
#include "interp/evaluation.h"

namespace tilestep {

/// What a referee holds values to.
struct Standard {
  Leeway leeway;
  std::optional<Tolerance> tolerance;  ///< In place of each element's own bound.
  /// The values under test were made from inputs and weights that were wider than the model's.
  bool hasWiderSources = false;
  /// Without it the referee stops at the first difference, and tells nothing else.
  bool isThorough = true;
};

/// One value of the reference, as the referee follows it.
struct Followed {
  Estimate own;      ///< From the latest values that it was shown.
  Tensor plain;      ///< From the inputs alone.
  ProbeId unseen;    ///< Its probe, if it was not shown.
  double scale = 0;  ///< In a dump: its largest magnitude, or for a step that of its op's operands.
};

/// The interpreter, as the judge of one run that is computed elsewhere. It goes on from each value that it is shown, so
/// that no op is blamed for what it inherited. It keeps step with the run, and holds a value only until it gets there.
class Referee final : interp::Semantics<Followed> {
 public:
  /// It will be shown each occurrence of the `offered` probes and streams. Other inputs come from `hooks`.
  /// `memory` is as the run finds it. `reference` must outlive this.
  Referee(const Reference& reference, const std::string& entry, std::set<Source> offered, const Standard& standard,
          interp::Memory memory, RunHooks hooks = {});

  /// What a run offers that shows each probe so often: its streams, and the probes of which it omits no occurrence.
  static std::set<Source> offerOf(const Reference& reference, const std::string& entry,
                                  const std::map<ProbeId, double>& counts);

  void show(Source source, std::int64_t replica, const Tensor& value);
  /// Hooks that also show the referee what passes through them.
  RunHooks watching(const RunHooks& hooks);

  /// Runs to the end. Throws Disagreement if the run made other transfers, and no wrong value explains that.
  void conclude();
  /// After that: judges the variables that the run left, and the remote entries that it wrote.
  void inspect(Engine& engine, const std::function<Tensor(VariableId, std::int64_t replica)>& variableOf);

  const Findings& findings() const { return findings_; }

 private:
  struct Channel {
    std::deque<Tensor> waiting;
    std::int64_t taken = 0;

    /// Counts an occurrence, and gives what was shown of it.
    std::optional<Tensor> take();
  };

  std::vector<Followed> perform(const interp::Visit& at, std::vector<Followed> operands) override;
  bool isTrue(const Followed& condition) const override { return condition.own.value.item() != 0; }
  void review(const interp::Visit& at, std::vector<Followed>& results) override;
  bool isReady(const interp::Visit& at) const override;

  std::vector<Followed> compute(const interp::Visit& at, const std::vector<Followed>& operands) const;
  std::vector<Followed> performEffect(const interp::Visit& at, const std::vector<Followed>& operands);
  double scaleOf(const Tensor& value) const;
  Followed source(const Tensor& value, bool isUsers) const;
  void judge(Source source, Site site, const Tensor& actual, const Followed& expected, DType dtype, bool isListed);
  /// Of a value that leaves the program.
  Site siteOf(std::string name, const Followed& value, const char* otherwise, std::int64_t replica,
              std::int64_t occurrence = 0) const;
  void goOnFrom(const Tensor& actual, Estimate& own, DType dtype) const;
  void goOnUnseen(Estimate& own, DType dtype, double scale) const;
  void advance(std::int64_t replica);
  std::string describeNext(Source source, std::int64_t replica) const;

  const Reference& reference_;
  std::set<Source> offered_;
  Standard standard_;
  RunHooks hooks_;
  interp::Memory memory_;
  interp::Evaluation plain_;  ///< Of effects, on what the run found.
  /// What the run has written: by variable or remote buffer, replica and entry.
  std::map<std::tuple<Source, std::int64_t, std::int64_t>, Followed> written_;
  std::map<std::pair<Source, std::int64_t>, Channel> channels_;
  interp::Walk<Followed> walk_;
  bool hasStopped_ = false;
  Findings findings_;
};

/// How a value goes by once the host has it.
std::string onTheHost(const std::string& name);

}  // namespace tilestep
