#pragma once

#include "bindings/cpp/model_step.h"
#include "tilestep/check.h"

namespace tilestep {

/// Every value that a run showed. Outputs appear again, as the host got them, under their outputKey.
class Recording {
 public:
  Recording() = default;
  /// Of one run of `engine`.
  Recording(const ModelStep& step, Engine& engine, const Tensors& inputs, const Progress& progress = {});

  /// The next occurrence of a value on a replica.
  void add(const std::string& name, const std::string& op, std::int64_t replica, Tensor value);
  /// The items of a host array, which are `item`s in the order of batches and then of replicas.
  void addArray(const std::string& name, const Tensor& array, const Shape& item, std::int64_t items,
                std::int64_t replicas);

  /// In the order in which they were added.
  const std::vector<Site>& sites() const { return sites_; }
  const Tensor& at(const Site& site) const;
  /// Null if there is no such value.
  const Tensor* firstOf(const std::string& name) const;

  /// Whether both have the value, as often and in the same shapes.
  bool pairsWith(const Recording& other, const std::string& name) const;

 private:
  std::vector<Site> sites_;
  std::map<std::string, std::map<std::int64_t, std::vector<Tensor>>> values_;  ///< By name and replica.
};

}  // namespace tilestep
