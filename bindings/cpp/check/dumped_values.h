#pragma once

#include "bindings/cpp/check/subject.h"

namespace tilestep {

/// Values from another runtime. The arrays have the leading dimensions of host arrays.
class DumpedValues final : public Subject {
 public:
  /// Throws for a name or a shape that the model does not have, and if nothing can be compared. `trial` must outlive
  /// this.
  DumpedValues(const Trial& trial, const Tensors& arrays);

  Findings judge(const Standard& standard, const Progress& progress) override;
  Outputs outputs() const override;
  Tensors valuesOfBatch(std::int64_t batch, std::int64_t replica) override;

  /// Judges them by the way in which they turn out to have been rounded.
  CheckResult verdict(Standard standard, const Progress& progress);

 private:
  void match(const std::string& name, const Tensor& array, Source source, const TensorType& type);
  /// Items are in the order of batches and then of replicas.
  Tensor itemOf(const std::string& name, std::int64_t index) const;

  const Trial& trial_;
  Tensors arrays_;  ///< Those that are compared.
  std::map<Source, std::string> names_;
  std::vector<std::string> ignored_;
  bool isWider_ = false;
};

}  // namespace tilestep
