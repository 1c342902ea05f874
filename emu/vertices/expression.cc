#include "emu/vertices/expression.h"

#include <algorithm>

#include "emu/vertices/costs.h"
#include "emu/vertices/library_costs.h"
#include "ir/numerics/convert.h"

namespace tilestep::emu {
namespace {

void applyStochastically(const VertexCall& call, const ElementwiseFunction& function,
                         std::array<const std::byte*, 3> operands, std::byte* result, std::int64_t count,
                         Workspace& workspace) {
  std::array<const void*, 3> wide{};
  for (int i = 0; i < arityOf(function.kind); ++i) {
    wide[i] = workspace.converted(function.operandType, operands[i], DType::Float32, count);
  }
  std::byte* const exact = workspace.take(DType::Float32, count);
  ElementwiseFunction{function.kind, DType::Float32, DType::Float32}.apply(wide, exact, count);
  storeRounded(call, DType::Float32, exact, DType::Float16, result, count / call.tiles());
}

}  // namespace

Expression::Expression(FusedProgram program) : program_(std::move(program)) {
  for (const auto& instruction : program_.instructions) steps_.push_back(costOfStep(instruction));
}

Expression::StepCost Expression::costOfStep(const FusedProgram::Instruction& instruction) const {
  const auto& [function, operands, rate] = instruction;
  const auto narrowed = [&](DType dtype) { return rate.isFloat16 && dtype == DType::Float32 ? DType::Float16 : dtype; };
  const ElementwiseFunction priced{function.kind, narrowed(function.operandType), narrowed(function.resultType)};
  if (const std::optional<FunctionCost> whole = costOfLibraryFunction(rate.stepOf, priced.operandType)) {
    return {priced.operandType, rate.isLastStep ? *whole : noInstruction};
  }
  if (priced.kind == OpKind::Convert && priced.operandType == priced.resultType) {
    return {priced.operandType, noInstruction};
  }
  const bool isBinary = arityOf(function.kind) == 2;
  return {priced.operandType,
          isBinary ? costOf(priced, constantAt(operands[0]), constantAt(operands[1])) : costOf(priced)};
}

std::optional<double> Expression::constantAt(std::int64_t value) const {
  const std::int64_t index = value - std::ssize(program_.inputs);
  if (index < 0 || index >= std::ssize(program_.immediates)) return {};
  const auto& [dtype, bits] = program_.immediates[index];
  double number = 0;
  convertElements(dtype, bits.data(), DType::Float64, &number, 1);
  return number;
}

std::string Expression::name() const {
  constexpr std::size_t longestListed = 4;
  if (program_.instructions.size() > longestListed) return fmt::format("{} ops", program_.instructions.size());
  std::string names;
  for (const auto& instruction : program_.instructions) {
    names += fmt::format("{}{}", names.empty() ? "" : ",", nameOf(instruction.function.kind));
  }
  return names;
}

std::int64_t Expression::flopsPerElement() const {
  return std::ranges::count_if(program_.instructions, [](const auto& instruction) {
    return isFloat(instruction.function.operandType) && instruction.function.kind < OpKind::Select;
  });
}

std::int64_t Expression::setUpIssues() const {
  std::int64_t issues = 0;
  for (const StepCost& step : steps_) issues = std::max(issues, step.cost.setUp);
  return issues;
}

Issues Expression::issuesInRegisters(const Worker& worker, std::int64_t elements) const {
  Issues issues;
  for (const auto& [dtype, cost] : steps_) issues += vectorsOf(worker, dtype, elements) * cost.inRegisters;
  return issues;
}

Issues Expression::issuesToLoadAndStore(const Worker& worker, std::int64_t elements) const {
  const auto& [dtype, cost] = steps_.back();
  return vectorsOf(worker, dtype, elements) * (cost.alone - cost.inRegisters);
}

const std::byte* Expression::evaluate(const VertexCall& call, const Shape& block, Workspace& workspace,
                                      std::byte* result) const {
  const std::int64_t count = product(block) * call.tiles();
  thread_local std::vector<const std::byte*> values;
  values.clear();
  for (std::size_t i = 0; i < program_.inputs.size(); ++i) {
    const auto& [dtype, repeats] = program_.inputs[i];
    values.push_back(workspace.input(call, i, dtype, repeats, block));
  }
  for (const auto& [dtype, bits] : program_.immediates) values.push_back(workspace.repeated(dtype, bits.data(), count));
  for (const auto& instruction : program_.instructions) {
    const auto& [function, operands, rate] = instruction;
    const bool isResult = result != nullptr && &instruction == &program_.instructions.back();
    std::byte* const value = isResult ? result : workspace.take(function.resultType, count);
    const std::array<const std::byte*, 3> arrays{values[operands[0]], values[operands[1]], values[operands[2]]};
    if (call.noise != nullptr && function.resultType == DType::Float16 && function.kind != OpKind::Select) {
      applyStochastically(call, function, arrays, value, count, workspace);
    } else {
      function.apply({arrays[0], arrays[1], arrays[2]}, value, count);
    }
    values.push_back(value);
    if (call.tap != nullptr) (*call.tap)(&instruction - program_.instructions.data(), value);
  }
  return values.back();
}

}  // namespace tilestep::emu
