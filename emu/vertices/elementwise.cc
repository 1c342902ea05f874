#include <algorithm>

#include "emu/vertices/costs.h"
#include "emu/vertices/function_costs.h"
#include "emu/vertices/vertices.h"
#include "emu/vertices/workspace.h"
#include "ir/numerics/convert.h"

namespace tilestep::emu {
namespace {

class ElementwiseVertex final : public Vertex {
 public:
  explicit ElementwiseVertex(FusedProgram program) : program_(std::move(program)) {
    for (const auto& [function, operands] : program_.instructions) {
      const bool isBinary = arityOf(function.kind) == 2;
      costs_.push_back(isBinary ? costOf(function, constantAt(operands[0]), constantAt(operands[1]))
                                : costOf(function));
    }
  }

  std::string name() const override {
    constexpr std::size_t longestListed = 4;
    if (program_.instructions.size() > longestListed) {
      return fmt::format("elementwise({} ops)", program_.instructions.size());
    }
    std::string names;
    for (const auto& instruction : program_.instructions) {
      names += fmt::format("{}{}", names.empty() ? "" : ",", nameOf(instruction.function.kind));
    }
    return fmt::format("elementwise({})", names);
  }

  /// Only the last instruction pays for the loop's loads and its store.
  VertexCost cost(const Target& target, const Shape& block) const override {
    const FunctionCost& last = costs_.back();
    const std::int64_t vectors =
        vectorsPerWorker(target, program_.instructions.back().function.operandType, product(block));
    return {supervisorCycles, std::ranges::max(costs_, {}, &FunctionCost::setUp).setUp +
                                  issuesInRegisters(target, block) + vectors * (last.alone - last.inRegisters)};
  }

  std::optional<VertexCost> joinedCost(const Target& target, const Shape& block) const override {
    constexpr std::int64_t issuesPerInput = 2;  // Assumed, to set up its pointer.
    return VertexCost{.workerIssues = issuesPerInput * std::ssize(program_.inputs) + issuesInRegisters(target, block),
                      .isDispatched = false};
  }

  void run(const VertexCall& call) const override {
    Workspace workspace;
    const std::int64_t count = product(call.box.size);
    thread_local std::vector<const std::byte*> values;
    values.clear();
    for (std::size_t i = 0; i < program_.inputs.size(); ++i) {
      const auto& [dtype, repeats] = program_.inputs[i];
      values.push_back(workspace.expanded(dtype, call.inputs[i], repeats, call.box.size));
    }
    for (const auto& [dtype, bits] : program_.immediates) {
      values.push_back(workspace.repeated(dtype, bits.data(), count));
    }
    for (const auto& instruction : program_.instructions) {
      const auto& [function, operands] = instruction;
      std::byte* const result =
          &instruction == &program_.instructions.back() ? call.outputs[0] : workspace.take(function.resultType, count);
      const std::array<const std::byte*, 3> arrays{values[operands[0]], values[operands[1]], values[operands[2]]};
      if (call.noise != nullptr && function.resultType == DType::Float16 && function.kind != OpKind::Select) {
        applyStochastically(call, function, arrays, result, workspace);
      } else {
        function.apply({arrays[0], arrays[1], arrays[2]}, result, count);
      }
      values.push_back(result);
      if (call.tap != nullptr) (*call.tap)(&instruction - program_.instructions.data(), result);
    }
  }

  std::int64_t flopsPerIteration() const override {
    return std::ranges::count_if(program_.instructions, [](const auto& instruction) {
      return isFloat(instruction.function.operandType) && instruction.function.kind < OpKind::Select;
    });
  }

 private:
  std::optional<double> constantAt(std::int64_t value) const {
    const std::int64_t index = value - std::ssize(program_.inputs);
    if (index < 0 || index >= std::ssize(program_.immediates)) return {};
    const auto& [dtype, bits] = program_.immediates[index];
    double number = 0;
    convertElements(dtype, bits.data(), DType::Float64, &number, 1);
    return number;
  }

  std::int64_t issuesInRegisters(const Target& target, const Shape& block) const {
    const std::int64_t elements = product(block);
    std::int64_t issues = 0;
    for (std::size_t i = 0; i < costs_.size(); ++i) {
      issues +=
          vectorsPerWorker(target, program_.instructions[i].function.operandType, elements) * costs_[i].inRegisters;
    }
    return issues;
  }

  static void applyStochastically(const VertexCall& call, const ElementwiseFunction& function,
                                  std::array<const std::byte*, 3> operands, std::byte* result, Workspace& workspace) {
    const std::int64_t count = product(call.box.size);
    std::array<const void*, 3> wide{};
    for (int i = 0; i < arityOf(function.kind); ++i) {
      wide[i] = workspace.converted(function.operandType, operands[i], DType::Float32, count);
    }
    std::byte* const exact = workspace.take(DType::Float32, count);
    ElementwiseFunction{function.kind, DType::Float32, DType::Float32}.apply(wide, exact, count);
    storeRounded(call, DType::Float32, exact, DType::Float16, result, count);
  }

  FusedProgram program_;
  std::vector<FunctionCost> costs_;  ///< By instruction.
};

}  // namespace

std::shared_ptr<const Vertex> elementwiseVertex(FusedProgram program) {
  return std::make_shared<ElementwiseVertex>(std::move(program));
}

}  // namespace tilestep::emu
