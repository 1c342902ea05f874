#include <gtest/gtest.h>

#include <algorithm>

#include "interp/interpreter.h"
#include "ir/core/emit.h"
#include "ir/core/verifier.h"
#include "ir/ops/registry.h"
#include "ir/passes/aliasing/ambiguity.h"
#include "ir/passes/aliasing/functionalize.h"
#include "ir/passes/aliasing/residence.h"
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

/// A variable, which starts as 1, is doubled in place and then passed by reference to `sites` calls that add 10.
Program incremented(std::int64_t sites) {
  Program program{.operators = ops::registered()};
  const TensorType type{DType::Int32, {}};
  const VariableId variable = program.add(Variable{"w", type, ints({}, {1})});
  Builder main(program, program.entries["main"] = program.addGraph("main"));
  const GraphId add = main.subgraph("add", {type}, [](Builder&, const Values& x) {
    assign(x[0], x[0] + 10);
    return Values{};
  });
  const Value w = main.primitive(OpKind::VariableRead, {}, {{"variable", variable.index}, {byReference, 1}})[0];
  assign(w, w * 2);
  for (std::int64_t site = 0; site < sites; ++site) main.primitive(OpKind::Call, {w}, {{byReference, Ints{0}}}, {add});
  resolveReferences(program);
  functionalize(program);
  verify(program);
  return program;
}

Tensor variableAfterARun(const Program& program) {
  const auto engine = interp::makeInterpreter(program);
  engine->run("main", {});
  return engine->read(VariableId{0}, 0);
}

TEST(Residence, AGraphWithOneCallSiteBorrowsAVariable) {
  const Program program = incremented(1);
  EXPECT_EQ(variableAfterARun(program), ints({}, {12}));
  EXPECT_TRUE(program[program.entry("main")].ops.back().inputs.empty());
}

TEST(Residence, AGraphWithSeveralReturnsItAndItIsWrittenOnce) {
  const Program program = incremented(3);
  EXPECT_EQ(variableAfterARun(program), ints({}, {32}));
  EXPECT_EQ(std::ranges::count(program[program.entry("main")].ops, OpKind::VariableWrite, &Op::kind), 1);
}

TEST(Ambiguity, NeedsAWriteSharedElementsAndAnOpenOrder) {
  Program program{.operators = ops::registered()};
  Builder builder(program, program.addGraph("graph"));
  const Value x = builder.parameter({DType::Int32, {2, 2}});
  const auto row = [](Value matrix, std::int64_t index) {
    return view("Slice", {matrix}, {{"starts", Ints{index, 0}}, {"sizes", Ints{1, 2}}, {"steps", Ints{1, 1}}}).id();
  };
  const ValueId top = row(x, 0);
  const ValueId bottom = row(x, 1);
  const ValueId left = row(view("Transpose", {x}, {{"permutation", Ints{1, 0}}}), 0);
  const auto find = [&](const std::vector<Action>& actions) {
    const std::optional<Ambiguity> found = findAmbiguity(program, builder.graphId(), actions, interp::evaluate);
    return found ? Ints{found->write.action, found->other.action} : Ints{};
  };
  const Action writeTop{.accesses = {{top, true}}};
  const Action readLeft{.accesses = {{left, false}}};

  EXPECT_EQ(find({writeTop, readLeft}), (Ints{0, 1}));
  EXPECT_EQ(find({readLeft, writeTop}), (Ints{1, 0}));
  EXPECT_EQ(find({readLeft, readLeft}), Ints{});
  EXPECT_EQ(find({writeTop, {.accesses = {{bottom, true}}}}), Ints{});
  EXPECT_EQ(find({writeTop, {.befores = {0}}, {.accesses = {{left, false}}, .befores = {1}}}), Ints{});
}

}  // namespace
}  // namespace tilestep::passes
