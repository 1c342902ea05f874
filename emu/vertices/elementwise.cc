#include "emu/vertices/costs.h"
#include "emu/vertices/expression.h"

namespace tilestep::emu {
namespace {

class ElementwiseVertex final : public Vertex {
 public:
  explicit ElementwiseVertex(FusedProgram program) : expression_(std::move(program)) {}

  std::string name() const override { return fmt::format("elementwise({})", expression_.name()); }
  std::int64_t flopsPerIteration() const override { return expression_.flopsPerElement(); }

  VertexCost cost(const Worker& worker, const Shape& block) const override {
    const std::int64_t elements = product(block);
    return {supervisorCycles, expression_.setUpIssues() + expression_.issuesInRegisters(worker, elements) +
                                  expression_.issuesToLoadAndStore(worker, elements)};
  }

  std::optional<VertexCost> joinedCost(const Worker& worker, const Shape& block) const override {
    constexpr std::int64_t issuesPerInput = 2;  // Assumed, to set up its pointer.
    return VertexCost{.workerIssues = issuesPerInput * std::ssize(expression_.program().inputs) +
                                      expression_.issuesInRegisters(worker, product(block)),
                      .isDispatched = false};
  }

  /// An add has 258 bytes (PopLiner). Each further op is assumed to take a few instructions.
  Bytes codeBytes() const override { return 226_bytes + 32_bytes * expression_.program().instructions.size(); }

  void run(const VertexCall& call) const override {
    Workspace workspace;
    const DType dtype = expression_.program().instructions.back().function.resultType;
    const std::int64_t count = product(call.box.size);
    std::byte* const values = workspace.output(call, dtype, count);
    expression_.evaluate(call, call.box.size, workspace, values);
    workspace.storeOutput(call, dtype, values, dtype, count);
  }
  bool runsInGangs() const override { return true; }

 private:
  Expression expression_;
};

}  // namespace

std::shared_ptr<const Vertex> elementwiseVertex(FusedProgram program) {
  return std::make_shared<ElementwiseVertex>(std::move(program));
}

}  // namespace tilestep::emu
