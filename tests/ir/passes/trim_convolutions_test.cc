#include "ir/passes/trim_convolutions.h"

#include "interp/interpreter.h"
#include "ir/core/emit.h"
#include "ir/core/rewrite.h"
#include "tests/support/tensors.h"

namespace tilestep::test {
namespace {

std::int64_t multiplyAdds(const Graph& graph) {
  std::int64_t count = 0;
  for (const Op& op : graph.ops) {
    if (op.kind != OpKind::Conv) continue;
    const TensorType& weights = graph[op.inputs[1]].type;
    count += graph[op.outputs[0]].type.elements() * weights.elements() / weights.shape[0];
  }
  return count;
}

/// Checks that the pass keeps the result, and returns the multiply-adds that are left.
std::int64_t trimmed(const Shape& input, const Shape& weights, const std::function<Value(Value, Value)>& body) {
  std::mt19937 random(1);
  const std::vector arguments{randomTensor({DType::Int32, input}, random),
                              randomTensor({DType::Int32, weights}, random)};
  Program program;
  const GraphId graph = program.addGraph("main");
  Builder builder(program, graph);
  const Value x = builder.parameter(arguments[0].type());
  builder.setResults({body(x, builder.parameter(arguments[1].type()))});
  const Tensor before = interp::evaluate(program, graph, arguments)[0];
  passes::trimConvolutions(program, graph);
  removeDeadOps(program, graph);
  EXPECT_TRUE(isClose(interp::evaluate(program, graph, arguments)[0], before));
  return multiplyAdds(program[graph]);
}

TEST(TrimConvolutions, ZerosBetweenElementsAreNotMultiplied) {
  // Each of 5 elements meets the one tap once, rather than all 9 positions.
  EXPECT_EQ(trimmed({1, 1, 5}, {1, 1, 1},
                    [](Value x, Value w) { return conv(pad(x, {0, 0, 0}, {0, 0, 0}, 0, {0, 0, 1}), w, {1}, {1}); }),
            5);
}

TEST(TrimConvolutions, ResultsThatAreSlicedAwayAreNotComputed) {
  EXPECT_EQ(trimmed({1, 1, 20}, {1, 1, 3}, [](Value x, Value w) { return sliceAxis(conv(x, w, {2}, {2}), 2, 1, 4); }),
            4 * 3);
  EXPECT_EQ(trimmed({1, 1, 20}, {1, 1, 3},
                    [](Value x, Value w) { return sliceAxis(moveAxis(conv(x, w, {2}, {2}), 2, 0), 0, 1, 4); }),
            4 * 3);
}

TEST(TrimConvolutions, AnySpacingDilationAndPaddingKeepsTheResult) {
  std::mt19937 random(2);
  const auto upTo = [&](std::int64_t most) { return 1 + static_cast<std::int64_t>(random() % most); };
  for (int trial = 0; trial < 200; ++trial) {
    SCOPED_TRACE(trial);
    trimmed({2, 4, 9 + upTo(3), 9 + upTo(3)}, {6, 2, upTo(4), upTo(3)}, [&](Value x, Value w) {
      const Value spread =
          pad(x, {0, 0, upTo(6) - 2, upTo(4)}, {0, 0, upTo(4), upTo(6) - 2}, 0, {0, 0, upTo(4) - 1, upTo(3) - 1});
      return conv(spread, w, {1, 1}, {upTo(2), upTo(4)}, 2);
    });
  }
}

}  // namespace
}  // namespace tilestep::test
