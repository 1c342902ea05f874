#include <gmock/gmock.h>

#include <random>

#include "interp/interpreter.h"
#include "ir/core/emit.h"
#include "tests/support/tensors.h"

namespace tilestep::test {
namespace {

/// What an interpreter, which joins ops, gives for these inputs.
std::vector<Tensor> joined(const std::vector<Tensor>& inputs, const GraphBody& body) {
  Program program;
  Builder builder(program, program.addGraph("main"));
  program.entries["main"] = builder.graphId();
  Values loaded;
  for (const Tensor& input : inputs) loaded.push_back(builder.load(program.add(Stream{"in", input.type()})));
  for (const Value result : body(builder, loaded)) {
    builder.store(program.add(Stream{"out", result.type(), Direction::ToHost}), result);
  }
  std::vector<Tensor> results;
  const auto load = [&](StreamId stream, std::int64_t) {
    Tensor input = inputs[stream.index];
    return Tensor::borrowing(input.type(), input.data());
  };
  const auto store = [&](StreamId, std::int64_t, const Tensor& value) { results.push_back(value); };
  interp::makeInterpreter(program)->run("main", {.load = load, .store = store});
  return results;
}

TEST(Formulas, JoinedOpsGiveTheBitsOfSeparateOnes) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    std::mt19937 random(seed);
    const DType dtype = std::array{DType::Float16, DType::Float32, DType::Int32}[seed % 3];
    const std::vector<Tensor> inputs{randomTensor({dtype, {3, 700}}, random), randomTensor({dtype, {3, 1}}, random),
                                     randomTensor({dtype, {700}}, random)};
    const GraphBody body = [&](Builder&, Values pool) {
      std::mt19937 choices(seed);
      for (int op = 0; op < 24; ++op) {
        const Value a = pool.back(), b = pool[choices() % 3 == 0 ? choices() % pool.size() : choices() % 3];
        const std::vector<std::function<Value()>> ops{[&] { return a + b; }, [&] { return a * b / 4; },
                                                      [&] { return b - a; }, [&] { return select(a < b, -a, b + 1); },
                                                      [&] { return maximum(a, b); }};
        pool.push_back(ops[choices() % ops.size()]());
      }
      return Values{pool[10], pool.back()};
    };
    const std::vector<Tensor> separate = interpret(inputs, body);
    ASSERT_EQ(joined(inputs, body), separate) << "seed " << seed;
  }
}

TEST(Formulas, NothingThatIsStillNeededIsOverwritten) {
  const Tensor x = floats({3}, {1, 2, 3});
  const std::vector<Tensor> results = joined({x}, [](Builder& builder, const Values& in) {
    const Value fixed = in[0] * 2, start = reshape(fixed, {3});
    const GraphId trip = builder.subgraph("trip", {fixed.type(), fixed.type()}, [](Builder& inner, const Values& both) {
      return Values{put(both[0] + both[1], inner.constant(ints({1}, {0})), inner.constant(floats({1}, {9})), 0)};
    });
    return Values{builder.loop(trip, 3, {start, fixed})[0], fixed};
  });
  EXPECT_THAT(results, testing::ElementsAre(floats({3}, {9, 16, 24}), floats({3}, {2, 4, 6})));
  EXPECT_EQ(x, floats({3}, {1, 2, 3}));
}

}  // namespace
}  // namespace tilestep::test
