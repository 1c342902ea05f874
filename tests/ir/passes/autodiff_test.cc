#include "ir/passes/training/autodiff.h"

#include <gmock/gmock.h>

#include "interp/interpreter.h"
#include "ir/core/emit.h"
#include "ir/core/iterate.h"
#include "tests/ir/passes/finite_differences.h"

namespace tilestep::test {
namespace {

using enum OpKind;

Tensor doubles(Shape shape, const std::vector<double>& values) {
  return Tensor::fromDoubles({DType::Float64, std::move(shape)}, values);
}

testing::AssertionResult isRight(const std::vector<Tensor>& arguments, const std::function<Value(const Values&)>& f) {
  return matchesFiniteDifferences(arguments, [&](Builder&, const Values& x) { return Values{f(x)}; });
}

std::vector<TensorType> typesOf(const Values& values) { return values[0].builder().graph().typesOf(idsOf(values)); }

TEST(Gradient, UnaryFunctions) {
  for (auto kind = Neg; kind < Not; kind = static_cast<OpKind>(static_cast<int>(kind) + 1)) {
    const bool needsPositive = kind == Log || kind == Sqrt || kind == Acosh;
    const Tensor x = needsPositive ? spread({7}, 1.1, 3) : spread({7}, -0.9, 0.9);
    EXPECT_TRUE(isRight({x}, [&](const Values& v) { return unary(kind, v[0]); })) << nameOf(kind);
  }
}

TEST(Gradient, BinaryFunctionsBroadcast) {
  for (const OpKind kind : {Add, Sub, Mul, Div, Rem, Pow, Max, Min, Atan2}) {
    EXPECT_TRUE(isRight({spread({2, 1, 3}, 0.2, 4), spread({4, 1}, 0.5, 2)}, [&](const Values& v) {
      return binary(kind, v[0], v[1]);
    })) << nameOf(kind);
  }
}

TEST(Gradient, PowerOfZeroAndOfNegativeBases) {
  EXPECT_TRUE(isRight({doubles({3}, {0, -1.5, 2})}, [](const Values& v) { return power(v[0], 3) + power(v[0], 0); }));
}

TEST(Gradient, ReluIsFlatAtZero) {
  const auto relu = [](Builder&, const Values& v) { return Values{maximum(v[0], 0)}; };
  EXPECT_EQ(gradientsOf({doubles({3}, {-1, 0, 1})}, relu, {doubles({3}, {5, 5, 5})})[0], doubles({3}, {0, 0, 5}));
}

TEST(Gradient, ConvertsBackToTheOperandsType) {
  const auto f = [](Builder&, const Values& v) {
    return Values{convert(convert(v[0], DType::Float16) * 3, v[0].dtype())};
  };
  EXPECT_EQ(gradientsOf({doubles({2}, {1, 2})}, f, {doubles({2}, {0.5, 4})})[0], doubles({2}, {1.5, 12}));
}

TEST(Gradient, Movement) {
  const Tensor x = spread({2, 3, 5});
  EXPECT_TRUE(isRight({x}, [](const Values& v) { return select(v[0] > 0, v[0] * v[0], copyTo(v[0], {1})); }));
  EXPECT_TRUE(isRight({x}, [](const Values& v) { return reshape(transpose(v[0], {2, 0, 1}), {10, 3}); }));
  EXPECT_TRUE(isRight({x}, [](const Values& v) { return slice(v[0], {1, 2, 4}, {1, 2, 2}, {1, -2, -3}); }));
  EXPECT_TRUE(isRight({x}, [](const Values& v) { return slice(v[0], {0, 0, 1}, {2, 1, 2}, {1, 7, 2}); }));
  EXPECT_TRUE(isRight({x}, [](const Values& v) { return pad(v[0], {1, 0, -1}, {0, 2, 1}, 7, {0, 1, 2}); }));
  EXPECT_TRUE(isRight({x, spread({2, 1, 5})},
                      [](const Values& v) { return concat({v[0], v[1], sliceAxis(v[0], 1, 0, 0), v[0]}, 1); }));
}

TEST(Gradient, Dot) {
  EXPECT_TRUE(isRight({spread({2, 3, 4}), spread({2, 4, 5})}, [](const Values& v) { return dot(v[0], v[1]); }));
}

TEST(Gradient, Convolutions) {
  EXPECT_TRUE(
      isRight({spread({2, 2, 7}), spread({3, 2, 3})}, [](const Values& v) { return conv(v[0], v[1], {1}, {1}); }));
  // The strides leave the last row and column unused.
  EXPECT_TRUE(isRight({spread({2, 4, 8, 6}), spread({6, 2, 3, 2})},
                      [](const Values& v) { return conv(v[0], v[1], {2, 3}, {2, 1}, 2); }));
  EXPECT_TRUE(isRight({spread({1, 2, 3, 4, 3}), spread({2, 1, 2, 1, 2})},
                      [](const Values& v) { return conv(v[0], v[1], {1, 2, 1}, {1, 1, 2}, 2); }));
}

class Combiner : public testing::TestWithParam<OpKind> {};
INSTANTIATE_TEST_SUITE_P(Gradient, Combiner, testing::Values(Add, Mul, Max, Min));

TEST_P(Combiner, Reduce) {
  EXPECT_TRUE(isRight({spread({2, 3, 4})}, [](const Values& v) { return reduce(GetParam(), v[0], {0, 2}); }));
}

TEST_P(Combiner, OverlappingWindows) {
  EXPECT_TRUE(isRight({spread({3, 7, 6})},
                      [](const Values& v) { return windowReduce(GetParam(), v[0], {1, 3, 2}, {2, 2, 1}, {1, 1, 2}); }));
}

TEST_P(Combiner, Scan) {
  EXPECT_TRUE(isRight({spread({5, 3})}, [](const Values& v) { return scan(GetParam(), v[0], 0); }));
}

/// Row 1 is hit twice and row 3 never; 9 is stray.
const Tensor indices = ints({1, 5}, {1, 0, 9, 1, 2});

TEST_P(Combiner, Scatter) {
  EXPECT_TRUE(isRight({spread({1, 4, 2}), indices, spread({1, 5, 2}, -1.2, 1.1)},
                      [](const Values& v) { return scatter(v[0], v[1], v[2], GetParam()); }));
}

TEST(Gradient, ProductsWithZeros) {
  const Tensor x = doubles({3, 4}, {2, 0, 3, 4, 0, 5, 0, 2, 1, 2, 3, 0});
  EXPECT_TRUE(isRight({x}, [](const Values& v) { return reduce(Mul, v[0], {1}); }));
  EXPECT_TRUE(isRight({x}, [](const Values& v) { return scan(Mul, v[0], 1); }));
}

TEST(Gradient, TiedMaximaShare) {
  const auto largest = [](Builder&, const Values& v) { return Values{reduceMax(v[0], {0})}; };
  EXPECT_EQ(gradientsOf({doubles({3}, {2, 1, 2})}, largest, {doubles({1}, {6})})[0], doubles({3}, {3, 0, 3}));
}

TEST(Gradient, SortGatherAndReplacingScatter) {
  EXPECT_TRUE(isRight({spread({4, 3})}, [](const Values& v) { return sort(v[0], 0, true).values; }));
  EXPECT_TRUE(isRight({spread({1, 4, 2}), indices}, [](const Values& v) { return gather(v[0], v[1]); }));
  EXPECT_TRUE(isRight({spread({1, 4, 2}), indices, spread({1, 5, 2})},
                      [](const Values& v) { return scatter(v[0], v[1], v[2]); }));
}

TEST(Gradient, ThroughCallsThatShareAndReturnArguments) {
  EXPECT_TRUE(matchesFiniteDifferences({spread({3}), spread({3}, 1, 2)}, [](Builder& builder, const Values& v) {
    const GraphId callee = builder.subgraph("f", typesOf(v), [](Builder&, const Values& p) {
      const Value y = tanh(exp(p[0]) * p[1]);
      return Values{y, p[0], y};
    });
    const Values first = builder.call(callee, {v[0], v[0]});
    return builder.call(callee, {first[0] * first[1], first[2] + v[1]});
  }));
}

TEST(Gradient, ThroughEitherBranch) {
  for (const double condition : {0, 1}) {
    const std::vector arguments{spread({3}), spread({3}, 1, 2), Tensor::scalar(DType::Bool, condition)};
    EXPECT_TRUE(matchesFiniteDifferences(arguments, [](Builder& builder, const Values& v) {
      const Values operands{v[0], v[1]};
      const GraphId ifTrue = builder.subgraph(
          "t", typesOf(operands), [](Builder&, const Values& p) { return Values{exp(p[0] * p[1]), p[0] > 0}; });
      const GraphId ifFalse =
          builder.subgraph("f", typesOf(operands), [](Builder&, const Values& p) { return Values{p[1], p[0] < 0}; });
      return builder.branch(v[2], ifTrue, ifFalse, operands);
    }));
  }
}

TEST(Gradient, ThroughLoops) {
  for (const std::int64_t trips : {0, 1, 4}) {
    EXPECT_TRUE(matchesFiniteDifferences({spread({3}), spread({4, 3})}, [&](Builder& builder, const Values& v) {
      // A counter, a state, a sum that starts as a constant, and a fixed table.
      const Values operands{builder.scalar(DType::Int32, 0), v[0], fullLike(v[0], 0), v[1]};
      const GraphId body = builder.subgraph("body", typesOf(operands), [](Builder&, const Values& p) {
        const Value state = tanh(p[1] * take(p[3], p[0], 0) + 0.5);
        return Values{p[0] + 1, state, p[2] + state};
      });
      return Values{builder.loop(body, trips, operands)[2]};
    })) << trips;
  }
}

TEST(Gradient, ThroughNestedLoopsAndTheirLeftOverTrips) {
  for (const std::int64_t trips : {1, 67, 72}) {
    EXPECT_TRUE(matchesFiniteDifferences({spread({2}), spread({trips, 2}), spread({2})}, [&](Builder& b,
                                                                                             const Values& v) {
      const LoopResults all =
          iterate(b, "step", trips, {{v[0]}, {v[1]}, {v[2]}}, [](Builder&, const LoopOperands& now) {
            const Value state = tanh(now.states[0] * now.fixed[0] + now.sequences[0]);
            return LoopResults{{state}, {state * state}};
          });
      return chained({all.states, all.stacks});
    })) << trips;
  }
}

TEST(Gradient, OfCollectivesSumsOverReplicas) {
  // With x = replica + 1 and a loss per replica of (replica + 1) * sum(result), each element's gradient is 1 + 2.
  const std::vector<std::function<Value(Value)>> collectives{
      [](Value x) { return allReduce(Add, x, {2, 1}); }, [](Value x) { return allGather(x, {2, 1}); },
      [](Value x) { return reduceScatter(Add, broadcastTo(x, {2, 2}), {2, 1}); }};
  for (const auto& collective : collectives) {
    Program program{.replicas = 2};
    const VariableId gradient = program.add(Variable{"g", {DType::Float32, {2}}, floats({}, {0})});
    Builder builder(program, program.entries["main"] = program.addGraph("main"));
    const Value weight = convert(builder.primitive(ReplicaIndex, {})[0] + 1, DType::Float32);
    const Value x = broadcastTo(weight, {2});
    const Value y = collective(x);
    const Value loss = reduceSum(y * weight, range(y.rank()), false);
    builder.write(gradient, passes::appendGradients(builder, loss, fullLike(loss, 1), {x})[0]);
    const auto engine = interp::makeInterpreter(program);
    engine->run("main", {});
    for (const std::int64_t replica : {0, 1}) EXPECT_EQ(engine->read(gradient, replica), floats({2}, {3, 3}));
  }
}

TEST(Gradient, OfIntegersIfAskedFor) {
  const std::vector<Tensor> gradients = interpret({ints({2}, {3, 4})}, [](Builder& builder, const Values& v) {
    const GraphId product = builder.subgraph("f", typesOf({v[0], v[0]}),
                                             [](Builder&, const Values& p) { return Values{p[0] * p[1] * p[1]}; });
    return passes::backpropagate(builder, builder.program()[product], {v[0], v[0]}, {}, {fullLike(v[0], 1)},
                                 {true, true});
  });
  EXPECT_EQ(gradients, (std::vector{ints({2}, {9, 16}), ints({2}, {18, 32})}));
}

TEST(Gradient, RefusesToRepeatASideEffect) {
  const auto writes = [](Builder& builder, const Values& v) {
    builder.write(builder.program().add(Variable{"v", v[0].type(), spread({2})}), v[0]);
    return v;
  };
  EXPECT_THAT(errorOf([&] { gradientsOf({spread({2})}, writes, {spread({2})}); }), testing::HasSubstr("side effect"));
}

}  // namespace
}  // namespace tilestep::test
