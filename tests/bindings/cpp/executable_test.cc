#include "bindings/cpp/executable.h"

#include <thread>

#include "bindings/cpp/host_arrays.h"
#include "ir/core/emit.h"
#include "tests/support/tensors.h"
#include "tilestep/gtest.h"

namespace tilestep {
namespace {

using test::errorOf;
using test::floats;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr StreamId in{0};
constexpr StreamId out{1};
constexpr VariableId total{0};

/// Each trip adds its input to a running total, and sends the host the input times `factor`.
Program accumulator(std::int64_t trips, double factor = 2, double growth = 1) {
  Program program;
  const TensorType type{DType::Float32, {1}};
  program.add(Stream{"in", type, Direction::ToDevice});
  program.add(Stream{"out", type, Direction::ToHost});
  program.add(Variable{"total", type, Tensor::zeros(type)});
  program.entries["main"] = program.addGraph("main");
  Builder main(program, program.entry("main"));
  const GraphId body = main.subgraph("trip", {}, [&](Builder& trip, const Values&) {
    const Value x = trip.load(in);
    trip.write(total, trip.read(total) + x * growth);
    trip.store(out, x * factor);
    return Values{};
  });
  main.loop(body, trips, {});
  return program;
}

ExecutionOptions on(Backend backend) {
  ExecutionOptions options{.run = {.backend = backend}, .target = emu::loadTarget("mk2")};
  options.target.tile.count = 4;
  return options;
}

RunHooks feedingOnes() {
  return {.load = [](StreamId, std::int64_t) { return floats({1}, {1}); },
          .store = [](StreamId, std::int64_t, const Tensor&) {}};
}

class EveryBackend : public testing::TestWithParam<Backend> {};

TEST_P(EveryBackend, TheHostSeesAShardedVariableWholeOnTheChipOrOffIt) {
  Program program{.replicas = 4};
  const TensorType pair{DType::Float32, {2}};
  const Shards shards{{3, 1}, {{0, 3}, {2, 1}}};
  const RemoteBufferId buffer = program.add(RemoteBuffer{"buffer", pair, 2});
  const VariableId near = program.add(Variable{"near", pair, floats({}, {0}), {.shards = shards}});
  const VariableId far = program.add(Variable{"far", pair, floats({}, {0}), {buffer, 1, shards}});
  Builder main(program, program.entries["main"] = program.addGraph("main"));
  main.write(near, main.read(near) + main.load(buffer, main.scalar(DType::Int32, 1)));

  Executable executable(program, on(GetParam()), program);
  executable.write(near, 1, floats({3, 1}, {10, 20, 30}));
  executable.write(far, 2, floats({3, 1}, {1, 2, 3}));
  EXPECT_EQ(executable.read(buffer, 1, 1), floats({2}, {3, 0}));
  executable.run("main", {});
  EXPECT_EQ(executable.read(near, 2), floats({3, 1}, {11, 22, 33}));
  EXPECT_EQ(executable.read(far, 1), floats({3, 1}, {1, 2, 3}));
  EXPECT_EQ(executable.read(far, 3), floats({3, 1}, {0, 0, 0}));
  EXPECT_THAT(errorOf([&] { executable.write(far, 0, floats({2}, {1, 2})); }), HasSubstr("'far' is float32[3,1]"));
}

TEST_P(EveryBackend, ArraysHaveACursorForEachReplicaThatWraps) {
  Program program = accumulator(3);
  program.replicas = 2;
  Executable executable(program, on(GetParam()), program);
  const std::vector<float> inputs{1, 10, 2, 20};
  std::vector<float> outputs(6);
  HostArrays arrays(executable.program());
  arrays.feed(in, std::as_bytes(std::span(inputs)));
  arrays.collect(out, std::as_writable_bytes(std::span(outputs)));
  executable.run("main", arrays.hooks({}));
  EXPECT_THAT(outputs, ElementsAre(2, 20, 4, 40, 2, 20));
  EXPECT_EQ(executable.read(total, 1), floats({1}, {40}));
}

TEST_P(EveryBackend, StaysUsableAfterAnInterruptedRun) {
  Executable executable(accumulator(3), on(GetParam()), accumulator(3));
  RunHooks failing = feedingOnes();
  failing.store = [](StreamId, std::int64_t, const Tensor&) { throw Error("interrupted"); };
  EXPECT_EQ(errorOf([&] { executable.run("main", failing); }), "interrupted");

  const double before = executable.read(total, 0).item();
  executable.run("main", feedingOnes());
  EXPECT_EQ(executable.read(total, 0).item(), before + 3);
}

TEST_P(EveryBackend, ThreadsTakeTurns) {
  Executable executable(accumulator(5), on(GetParam()), accumulator(5));
  {
    std::vector<std::jthread> threads;
    for (int i = 0; i < 4; ++i) {
      threads.emplace_back([&] {
        for (int run = 0; run < 10; ++run) executable.run("main", feedingOnes());
      });
    }
  }
  EXPECT_EQ(executable.read(total, 0).item(), 200);
}

INSTANTIATE_TEST_SUITE_P(Executable, EveryBackend,
                         testing::Values(Backend::Interpreter, Backend::Emulator, Backend::Check),
                         [](const auto& given) { return std::string(nameOf(given.param)); });

TEST(Executable, RefusesUseFromItsOwnCallback) {
  Executable executable(accumulator(1), on(Backend::Interpreter));
  RunHooks hooks = feedingOnes();
  hooks.load = [&](StreamId, std::int64_t) { return executable.read(total, 0); };
  EXPECT_THAT(errorOf([&] { executable.run("main", hooks); }), HasSubstr("its own callbacks"));
}

TEST(Executable, RefusesAnArrayOfPartOfATransfer) {
  Program program = accumulator(1);
  program.replicas = 2;
  const std::vector<float> three(3);
  EXPECT_THAT(errorOf([&] { HostArrays(program).feed(in, std::as_bytes(std::span(three))); }),
              HasSubstr("'in' has 3 elements"));
}

TEST(Executable, CheckNamesWhatTheEnginesDisagreeOn) {
  const auto against = [](Program reference) {
    Executable executable(accumulator(2), on(Backend::Check), std::move(reference));
    return errorOf([&] { executable.run("main", feedingOnes()); });
  };
  EXPECT_EQ(against(accumulator(2)), "");
  EXPECT_THAT(against(accumulator(2, 2.01)), HasSubstr("'out (on the host)'"));
  EXPECT_THAT(against(accumulator(2, 2, 1.01)), HasSubstr("'total (after the run)'"));
  EXPECT_THAT(against(accumulator(3)), HasSubstr("only the interpreter made transfer 2"));
  EXPECT_THAT(against(accumulator(1)), HasSubstr("only the emulator made transfer 1"));
}

TEST(Executable, AProfileThatCannotBeWrittenIsAnError) {
  ExecutionOptions options = on(Backend::Emulator);
  options.profile = traces::WriterOptions{.folder = "/dev/null/run"};
  EXPECT_THAT(errorOf([&] { Executable(accumulator(1), options); }), HasSubstr("cannot write /dev/null/run"));
}

TEST(Executable, AProgramThatDoesNotFitStillHasAProfile) {
  ExecutionOptions options = on(Backend::Emulator);
  options.target.tile.memoryBytes = 64_bytes;
  options.profile.emplace();
  Executable executable(accumulator(1), options);
  EXPECT_THROW(executable.run("main", feedingOnes()), OutOfMemory);
  EXPECT_GT(executable.summary()->memory.tilesOverCapacity, 0);
  EXPECT_FALSE(executable.profile().program().buffers.empty());
}

}  // namespace
}  // namespace tilestep
