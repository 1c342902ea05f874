#include <algorithm>

#include "emu/vertices/costs.h"
#include "emu/vertices/vertices.h"
#include "emu/vertices/workspace.h"

namespace tilestep::emu {
namespace {

/// Issues for one vector, with its loads and its store. From PopLibs' estimates for add, max, exp, log, sqrt, divide,
/// tanh, sigmoid, GELU and sin; each other function is assumed to cost what its nearest relative does.
std::int64_t issuesPerVector(const ElementwiseFunction& function) {
  using enum OpKind;
  const auto byType = [&](std::int64_t single, std::int64_t half) {
    return function.operandType == DType::Float16 ? half : single;
  };
  switch (function.kind) {
    case Max:
    case Min:
      return byType(3, 4);
    case Exp:
    case Expm1:
      return byType(6, 4);
    case Log:
    case Log1p:
    case Tanh:
      return byType(12, 4);
    case Sigmoid:
      return byType(12, 6);
    case Sqrt:
      return byType(10, 23);
    case Div:
    case Rem:
      return byType(10, 21);
    case Pow:
    case Sinh:
    case Cosh:
    case Asinh:
    case Acosh:
    case Atanh:
      return byType(21, 11);
    case Erf:
      return byType(38, 58);
    case Sin:
    case Cos:
    case Tan:
    case Asin:
    case Acos:
    case Atan:
    case Atan2:
      return byType(4600, 100);
    default:
      return 3;
  }
}

class ElementwiseVertex final : public Vertex {
 public:
  explicit ElementwiseVertex(FusedProgram program) : program_(std::move(program)) {}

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

  VertexCost cost(const Target& target, const Shape& block) const override {
    constexpr std::int64_t loadAndStore = 2;
    const std::int64_t elements = product(block);
    std::int64_t issues =
        program_.instructions.back().function.resultType == DType::Float16 ? float16SetUpIssues : setUpIssues;
    for (const auto& instruction : program_.instructions) {
      const ElementwiseFunction& function = instruction.function;
      const bool staysInRegisters = &instruction != &program_.instructions.back();
      issues += vectorsPerWorker(target, function.operandType, elements) *
                (issuesPerVector(function) - (staysInRegisters ? loadAndStore : 0));
    }
    return {supervisorCycles, issues};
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
};

}  // namespace

std::shared_ptr<const Vertex> elementwiseVertex(FusedProgram program) {
  return std::make_shared<ElementwiseVertex>(std::move(program));
}

}  // namespace tilestep::emu
