#pragma once

#include "emu/vertices/function_costs.h"
#include "emu/vertices/vertices.h"
#include "emu/vertices/workspace.h"

namespace tilestep::emu {

/// A FusedProgram as part of a vertex: its arithmetic, and what that costs.
class Expression {
 public:
  explicit Expression(FusedProgram program);

  const FusedProgram& program() const { return program_; }
  /// "sub,exp", or a count if there are many.
  std::string name() const;
  std::int64_t flopsPerElement() const;

  std::int64_t setUpIssues() const;
  /// For the arithmetic alone.
  Issues issuesInRegisters(const Worker& worker, std::int64_t elements) const;
  /// What a loop of its own adds to that, to load the operands and store the result.
  Issues issuesToLoadAndStore(const Worker& worker, std::int64_t elements) const;

  /// The last value, or input 0 if there are no instructions. It is written to `result`, if that is given.
  const std::byte* evaluate(const VertexCall& call, const Shape& block, Workspace& workspace,
                            std::byte* result = nullptr) const;

 private:
  struct StepCost {
    DType vectorType;
    FunctionCost cost;
  };

  StepCost costOfStep(const FusedProgram::Instruction& instruction) const;
  std::optional<double> constantAt(std::int64_t value) const;

  FusedProgram program_;
  std::vector<StepCost> steps_;  ///< By instruction.
};

}  // namespace tilestep::emu
