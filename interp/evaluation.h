#pragma once

#include "interp/walk.h"
#include "ir/core/engine.h"

namespace tilestep::interp {

/// The results of any op that has no effect and calls no graph.
std::vector<Tensor> compute(const Visit& at, std::vector<Tensor> operands);
/// Those of a Custom op, from its reference kernel, with floats still in float64.
std::vector<Tensor> referenceOf(const Visit& at, const std::vector<Tensor>& operands);

/// What lasts from run to run.
struct Memory {
  /// As it is before the first.
  explicit Memory(const Program& program);

  std::vector<std::vector<Tensor>> variables;  ///< By replica. A fill stays one element until it is read.
  RemoteMemory remote;
};

/// The plain meaning of each primitive.
class Evaluation : public Semantics<Tensor> {
 public:
  Evaluation(const Program& program, Memory& memory, const RunHooks& hooks)
      : program_(program), memory_(memory), hooks_(hooks) {}

  std::vector<Tensor> perform(const Visit& at, std::vector<Tensor> operands) override;
  bool isTrue(const Tensor& condition) const override { return condition.item() != 0; }
  void review(const Visit& at, std::vector<Tensor>& results) override;

 private:
  const Program& program_;
  Memory& memory_;
  const RunHooks& hooks_;
};

}  // namespace tilestep::interp
