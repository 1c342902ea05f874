#pragma once

#include <map>

#include "ir/passes/memory/locator.h"
#include "ir/passes/training/gradient_terms.h"
#include "ir/passes/training/trained_weight.h"
#include "ir/passes/training/update_rules.h"

namespace tilestep::passes {

/// Adds each micro-batch's gradients to those before. Each term is added as soon as it exists, so that they never take
/// memory all at once.
class Accumulation {
 public:
  Accumulation(Insertion& body, OptimizerVariables& variables, const StepOptions& options, const Locator& locator)
      : body_(body), builder_(body.builder), variables_(variables), options_(options), locator_(locator) {}

  /// Gives the weight its accumulators.
  void add(TrainedWeight& weight);
  /// Whether several stages add to one accumulator, so that a pipeline decides the order of its sum.
  bool spansStages() const { return spansStages_; }

 private:
  /// A running mean's factors for the mean so far, and for a new term.
  struct Shares {
    Value ofOld;
    Value ofNew;
    VariableId published;  ///< Holds `ofNew` for later stages.
  };

  void addAccumulators(TrainedWeight& weight, const std::vector<GradientTerm>& terms);
  void addTerm(const TrainedWeight& weight, VariableId accumulator, const GradientTerm& term);
  Shares& sharesAt(const OpContext& when);
  Value newestShare(const OpContext& first, const GradientTerm& term);
  Builder& enter(const TrainedWeight& weight, const GradientTerm& term);

  Insertion& body_;
  Builder& builder_;
  OptimizerVariables& variables_;
  const StepOptions& options_;
  const Locator& locator_;
  std::map<std::pair<std::int64_t, std::int64_t>, Shares> shares_;  ///< By IPU and stage.
  std::map<VariableId, OpContext> firstTerms_;
  bool spansStages_ = false;
};

/// The sum or the mean over the replicas that share a weight.
Value reducedOverSharers(const TrainedWeight& weight, Value x);

/// Emits the reads of a weight's accumulators, and joins them.
Value readAccumulated(Builder& builder, const TrainedWeight& weight);

}  // namespace tilestep::passes
