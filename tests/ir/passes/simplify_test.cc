#include "ir/passes/simplify.h"

#include <gmock/gmock.h>

#include "interp/interpreter.h"
#include "ir/core/emit.h"
#include "ir/core/verifier.h"
#include "ir/ops/registry.h"
#include "ir/passes/fold.h"
#include "tests/support/tensors.h"

namespace tilestep::test {
namespace {

using enum OpKind;
using testing::ElementsAre;

/// A graph of one parameter after simplification, which must not have changed a bit of its results.
Graph simplified(const Shape& shape, const std::function<Values(Builder&, Value)>& body) {
  Program program{.operators = ops::registered()};
  const GraphId id = program.addGraph("main");
  Builder builder(program, id);
  builder.setResults(body(builder, builder.parameter({DType::Float32, shape}, "x")));
  std::mt19937 random(1);
  const Tensor x = randomTensor({DType::Float32, shape}, random);
  const std::vector<Tensor> before = interp::evaluate(program, id, {x});
  program.entries["main"] = id;
  passes::simplify(program, interp::evaluate);
  program.entries.clear();
  verify(program);
  EXPECT_TRUE(interp::evaluate(program, id, {x}) == before);
  return program[id];
}

std::vector<OpKind> kindsOf(const Graph& graph) {
  std::vector<OpKind> kinds;
  for (const Op& op : graph.ops) kinds.push_back(op.kind);
  return kinds;
}

std::int64_t storedElements(const Graph& graph) {
  std::int64_t total = 0;
  for (const Op& op : graph.ops) total += op.kind == Constant ? op.attributes.tensor("value").elements() : 0;
  return total;
}

Value weights(Builder& builder, const Shape& shape) {
  std::mt19937 random(2);
  return builder.constant(randomTensor({DType::Float32, shape}, random));
}

TEST(Fold, TransposesAndScalesWeights) {
  const Graph graph = simplified({300, 200}, [](Builder& b, Value x) -> Values {
    return {x + (transpose(weights(b, {200, 300}), {1, 0}) * weights(b, {200})).named("scaled")};
  });
  ASSERT_THAT(kindsOf(graph), ElementsAre(Constant, Add));
  EXPECT_EQ(graph[graph.ops[0].outputs[0]].name, "scaled");
}

TEST(Fold, NamesANamelessResultAfterItsWeight) {
  const Graph graph = simplified({6}, [](Builder& b, Value x) -> Values {
    return {x + reshape(transpose(weights(b, {2, 3}).named("w"), {1, 0}), {6})};
  });
  EXPECT_EQ(graph[graph.ops[0].outputs[0]].name, "w (folded)");
}

TEST(Fold, KeepsFillsAsFills) {
  const Graph graph = simplified({300, 200}, [](Builder& b, Value x) -> Values {
    return {x + exp(transpose(b.fill({DType::Float32, {200, 300}}, 2), {1, 0}) * b.scalar(DType::Float32, 3))};
  });
  EXPECT_THAT(kindsOf(graph), ElementsAre(Constant, Add));
  EXPECT_EQ(storedElements(graph), 1);
}

TEST(Fold, LetsNoBroadcastGrowAConstant) {
  const Graph graph = simplified(
      {300, 200}, [](Builder& b, Value x) -> Values { return {x + weights(b, {300, 1}) * weights(b, {200})}; });
  EXPECT_EQ(storedElements(graph), 500);
}

TEST(Fold, NeitherCopiesNorWidensLargeWeights) {
  const Graph tied = simplified({200, 200}, [](Builder& b, Value x) -> Values {
    const Value w = weights(b, {200, 200});
    return {x + w, x + transpose(w, {1, 0})};
  });
  EXPECT_EQ(storedElements(tied), 200 * 200);
  const Graph quantised = simplified({200, 200}, [](Builder& b, Value x) -> Values {
    return {x + convert(b.constant(Tensor::zeros({DType::Int8, {200, 200}})), DType::Float32)};
  });
  EXPECT_THAT(kindsOf(quantised), ElementsAre(Constant, Convert, Add));
}

TEST(Fold, TakesCompositesAndLeavesErrorsToTheRun) {
  Program program{.operators = ops::registered()};
  const GraphId id = program.addGraph("forward");
  Builder b(program, id);
  const Value table = b.composite("Relu", 14, {b.constant(floats({2}, {-1, 2}))})[0];
  b.setResults({take(table, b.constant(ints({1}, {5})), 0, StrayIndex::Refuse)});
  passes::fold(program, id, interp::evaluate);
  EXPECT_EQ(program[id].ops[1].attributes.tensor("value"), floats({2}, {0, 2}));
  EXPECT_THAT(kindsOf(program[id]), testing::Contains(Gather));
}

TEST(Simplify, MergesChainsOfMovements) {
  const Graph graph = simplified({2, 3, 4}, [](Builder&, Value x) -> Values {
    return {reshape(reshape(transpose(transpose(x, {1, 0, 2}), {0, 2, 1}), {12, 2}), {4, 6})};
  });
  EXPECT_THAT(kindsOf(graph), ElementsAre(Transpose, Reshape));
  const Graph undone =
      simplified({2, 3}, [](Builder&, Value x) -> Values { return {exp(reshape(reshape(x, {6}), {2, 3}))}; });
  EXPECT_THAT(kindsOf(undone), ElementsAre(Exp));
}

TEST(Simplify, SharesRepeatedWorkAndDropsDeadWork) {
  const Graph graph = simplified({3}, [](Builder&, Value x) -> Values {
    log(x);
    return {exp(x * 2), exp(x * 2), x * 3};
  });
  EXPECT_THAT(kindsOf(graph), ElementsAre(Constant, Mul, Exp, Constant, Mul));
}

TEST(Simplify, SharesNothingAcrossPhasesStagesPlacesOrHints) {
  for (const OpContext& other :
       {OpContext{.phase = Phase::Recompute}, OpContext{.stage = 1}, OpContext{.ipu = 1},
        OpContext{.tileSet = TileSet::Io}, OpContext{.annotations = {.partials = Partials::Half}}}) {
    const Graph graph = simplified({3}, [&](Builder& b, Value x) -> Values {
      const Value first = exp(x);
      b.context = other;
      return {first, exp(x)};
    });
    EXPECT_THAT(kindsOf(graph), ElementsAre(Exp, Exp));
  }
}

TEST(Simplify, KeepsEveryNameThatIsStillNeeded) {
  const Graph graph = simplified({2, 3}, [](Builder&, Value x) -> Values {
    return {exp(x), exp(x).named("a"), exp(x).named("b"), reshape(reshape(x, {6}), {2, 3}).named("c")};
  });
  std::vector<std::string> names;
  for (const ValueId id : graph.results) names.push_back(graph[id].name);
  EXPECT_THAT(names, ElementsAre("a", "a", "b", "c"));
}

}  // namespace
}  // namespace tilestep::test
