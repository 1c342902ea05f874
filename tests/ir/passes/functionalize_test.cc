#include "ir/passes/functionalize.h"

#include <gtest/gtest.h>

#include "interp/interpreter.h"
#include "ir/core/emit.h"
#include "ir/core/verifier.h"
#include "ir/ops/registry.h"
#include "tests/support/tensors.h"

namespace tilestep::passes {
namespace {

using test::ints;

Value assign(Value target, Value content) {
  return target.builder().composite("popxl::Assign", 1, {target, content})[0];
}

Value view(const std::string& movement, const Values& bases, const Attributes& attributes) {
  return bases[0].builder().composite("popxl::" + movement + "View", 1, bases, attributes)[0];
}

/// The results of a graph that names storage, after the pass.
std::vector<Tensor> functionalized(const std::vector<Tensor>& arguments, const test::GraphBody& body) {
  Program program{.operators = ops::registered()};
  Builder builder(program, program.addGraph("graph"));
  Values parameters;
  for (const Tensor& argument : arguments) parameters.push_back(builder.parameter(argument.type()));
  builder.setResults(body(builder, parameters));
  functionalize(program);
  verify(program);
  for (const Op& op : builder.graph().ops) EXPECT_FALSE(op.composite.starts_with("popxl::")) << op.composite;
  return interp::evaluate(program, builder.graphId(), arguments);
}

TEST(Functionalize, EveryHandleSeesTheLastWriteButEarlierReadsDoNot) {
  const auto results = functionalized({ints({}, {1})}, [](Builder&, const Values& x) -> Values {
    const Value before = x[0] * 10;
    const Value alias = assign(x[0], x[0] + 1);
    assign(alias, x[0] + alias);
    return {before, x[0], alias};
  });
  EXPECT_EQ(results, (std::vector{ints({}, {10}), ints({}, {4}), ints({}, {4})}));
}

TEST(Functionalize, AWriteThroughComposedViewsReachesTheBaseAndOtherViews) {
  const auto results = functionalized({ints({2, 3}, {0, 1, 2, 3, 4, 5})}, [](Builder& builder, const Values& x) {
    const Value columns = view("Transpose", x, {{"permutation", Ints{1, 0}}});
    const Value flat = view("Reshape", {columns}, {{"shape", Ints{6}}});
    const Value middle = view("Slice", {flat}, {{"starts", Ints{3}}, {"sizes", Ints{3}}, {"steps", Ints{-1}}});
    assign(middle, builder.constant(ints({3}, {7, 8, 9})));
    return Values{x[0], flat};
  });
  EXPECT_EQ(results, (std::vector{ints({2, 3}, {0, 8, 2, 9, 7, 5}), ints({6}, {0, 9, 8, 7, 2, 5})}));
}

TEST(Functionalize, AConcatenationIsWrittenToEachOfItsBases) {
  const auto results = functionalized({ints({1}, {1}), ints({2}, {2, 3})}, [](Builder&, const Values& x) {
    const Value joined = view("Concat", x, {{"axis", std::int64_t{0}}});
    assign(joined, -joined);
    assign(x[0], x[0] * 5);
    return Values{x[1], joined};
  });
  EXPECT_EQ(results, (std::vector{ints({2}, {-2, -3}), ints({3}, {-5, -2, -3})}));
}

}  // namespace
}  // namespace tilestep::passes
