// Plans for the room that is left, and the refusal when there is none.

#include <gmock/gmock.h>

#include <random>

#include "tests/emu/harness.h"

namespace tilestep::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

emu::Target chipOf(std::int64_t tiles, Bytes each) {
  emu::Target target = mk2With(tiles);
  target.tile.memoryBytes = each;
  return target;
}

std::int64_t fullestOf(const emu::Emulator& emulator) {
  return std::ranges::max(emulator.staticProgram().memory[0].includingGaps);
}

bool fits(const Program& program, const emu::Target& target) {
  return Bytes{fullestOf(emu::Emulator(program, target, {.timingOnly = true}))} <= target.tile.memoryBytes;
}

std::int64_t productsIn(const emu::Emulator& emulator) {
  return std::ranges::count_if(emulator.staticProgram().steps, [](const traces::Step& step) {
    return step.kind == traces::StepKind::Compute && step.lowerBound > 0;
  });
}

TensorType integers(Shape shape) { return {DType::Int32, std::move(shape)}; }

/// With `beside` more integers live while it runs.
Program productOf(std::int64_t rows, std::int64_t inner, std::int64_t columns, std::int64_t beside = 1) {
  return streamed({integers({rows, inner}), integers({inner, columns}), integers({beside})},
                  [](Builder&, const Values& in) { return Values{matmul(in[0], in[1]), in[2]}; });
}

TEST(Rooms, AProductTakesTurnsOnlyIfWhatIsLiveBesideItLeavesNoRoom) {
  // Each matrix has 16 KiB of a tile, and the one that is live beside them 96 KiB.
  const emu::Target target = chipOf(16, 192_KiB);
  EXPECT_EQ(productsIn(emu::Emulator(productOf(256, 256, 256), target)), 1);
  const Program crowded = productOf(256, 256, 256, 16 * 24 * 1024);
  EXPECT_GT(productsIn(emu::Emulator(crowded, target)), 1);
  EXPECT_TRUE(matchesInterpreter(crowded, target));
}

TEST(Rooms, AMemoryProportionCapsAProduct) {
  const emu::Target target = chipOf(16, 192_KiB);
  const emu::Emulator capped(productOf(256, 256, 256), target, {.memoryProportion = 0.125});
  for (const emu::Buffer& buffer : capped.deviceProgram().buffers) EXPECT_LE(buffer.bytes, 24_KiB) << buffer.name;
  EXPECT_GT(productsIn(capped), 1);
  EXPECT_TRUE(matchesInterpreter(productOf(256, 256, 256), target, {.memoryProportion = 0.125}));
}

TEST(Rooms, EveryKindOfOpWorksInTurns) {
  // The operand has 64 KiB of a tile's 108 and is read transposed, so there is no room for a whole copy.
  const std::vector<std::function<Value(Value, Value)>> ops{
      [](Value x, Value) { return reduceSum(x, {1}); },
      [](Value x, Value) { return reduceSum(x, {0, 1}); },
      [](Value x, Value) { return convert(x, DType::Int8); },
      [](Value x, Value) { return windowReduce(OpKind::Max, x, {5, 5}, {4, 4}, {1, 1}); },
      [](Value x, Value) { return matmul(sliceAxis(x, 0, 0, 2), x); },
      [](Value x, Value indices) { return take(x, abs(indices), 0); },
  };
  for (std::size_t i = 0; i < ops.size(); ++i) {
    const Program program = streamed({integers({512, 512}), integers({8})}, [&](Builder&, const Values& in) {
      const Value x = -in[0];
      return Values{ops[i](transpose(x, {1, 0}), in[1]), x};
    });
    EXPECT_TRUE(matchesInterpreter(program, chipOf(16, 108_KiB))) << "op " << i;
  }
}

TEST(Rooms, AnOperandThatManyTilesHearIsTransposedByItsSenders) {
  const Program program = streamed({integers({128, 128})}, [](Builder&, const Values& in) {
    const Value x = -in[0];
    return Values{matmul(x, transpose(x, {1, 0}))};
  });
  const emu::Emulator emulator(program, mk2With(16));
  const std::vector<emu::Buffer>& buffers = emulator.deviceProgram().buffers;
  const auto named = [](std::string_view end) {
    return [=](const emu::Buffer& buffer) { return buffer.name.ends_with(end); };
  };
  EXPECT_TRUE(std::ranges::none_of(buffers, named("(packed)")));
  const auto outgoing = std::ranges::find_if(buffers, named("(outgoing)"));
  ASSERT_NE(outgoing, buffers.end());
  EXPECT_EQ(outgoing->bytes, Bytes{128 * 128 * 4 / 16});
  EXPECT_TRUE(matchesInterpreter(program, mk2With(16)));
}

/// A few dense layers, with residual connections and normalisations at random.
Program networkOf(unsigned seed, std::int64_t batch) {
  std::mt19937 random(seed);
  const auto width = [&] { return 24 + static_cast<std::int64_t>(random() % 200); };
  return streamed({{DType::Float32, {batch, width()}}}, [&](Builder& main, const Values& in) {
    const auto dense = [&](Value x, std::int64_t outputs) {
      const TensorType type{DType::Float32, {x.dim(1), outputs}};
      return matmul(x, main.read(main.program().add(Variable{"weights", type, Tensor::scalar(type.dtype, 1)})));
    };
    Value x = in[0];
    for (int layer = 0; layer < 3; ++layer) {
      const Value hidden = -dense(x, width());
      x = random() % 2 == 0 ? hidden : x + dense(hidden, x.dim(1));
      if (random() % 2 == 0) x = x - reduceSum(x, {1});
    }
    return Values{x};
  });
}

TEST(Rooms, MoreMemoryOrASmallerBatchNeverStopsAProgramFitting) {
  const Ints batches{512, 384, 256, 160, 96}, kibibytes{48, 64, 80, 100, 128, 192};
  std::int64_t fitting = 0;
  for (unsigned seed = 0; seed < 6; ++seed) {
    std::vector<bool> larger(kibibytes.size(), false);
    for (const std::int64_t batch : batches) {
      const Program program = networkOf(seed, batch);
      for (std::size_t i = 0; i < kibibytes.size(); ++i) {
        const bool mustFit = larger[i] || (i > 0 && larger[i - 1]);
        larger[i] = fits(program, chipOf(12, kibibytes[i] * 1_KiB));
        ASSERT_TRUE(larger[i] || !mustFit) << "seed " << seed << ", batch " << batch << ", KiB " << kibibytes[i];
        fitting += larger[i] ? 1 : 0;
      }
    }
  }
  // Both outcomes are common among the 180.
  EXPECT_GT(fitting, 30);
  EXPECT_LT(fitting, 170);
}

TEST(Layouts, SmallTensorsThatAreLiveTogetherDoNotPileUpOnOneTile) {
  // 1,000 tensors of 128 bytes.
  const Program program = streamed({integers({32})}, [](Builder&, const Values& in) {
    Values all{in[0] + 1};
    while (all.size() < 1000) all.push_back(all.back() + 1);
    return all;
  });
  EXPECT_LT(fullestOf(emu::Emulator(program, mk2With(64))), 32'000);
  EXPECT_TRUE(matchesInterpreter(program, mk2With(64)));
}

TEST(Layouts, ElementwiseWorkIsSharedEvenlyWhateverItsShape) {
  // Whole rows would leave 17 to the busiest of 16 tiles, where 16.06 is the share.
  const Program program =
      streamed({{DType::Float32, {257, 2048}}}, [](Builder&, const Values& in) { return Values{-in[0]}; });
  const emu::Emulator emulator(program, mk2With(16), {.timingOnly = true});
  for (const emu::Buffer& buffer : emulator.deviceProgram().buffers) {
    EXPECT_EQ(buffer.bytes, Bytes{257 * 128 * 4});
  }
}

std::string refusalOf(const Program& program, const emu::Target& target, const RunOptions& options = {}) {
  return errorOf([&] { emu::Emulator(program, target, options).checkFits(); });
}

TEST(Refusal, NamesTheTileTheTensorAndTheFewestIpus) {
  const Program program = streamed({{DType::Float32, {1 << 18}}},
                                   [](Builder&, const Values& in) { return Values{(-in[0]).named("huge")}; });
  // A quarter of 1 MiB, with 4,178 bytes of stacks and code, and 10,304 for its 1,280 packets.
  EXPECT_THAT(refusalOf(program, chipOf(4, 64_KiB)),
              AllOf(HasSubstr("tile 0 of IPU 0 needs 276626 bytes and has 65536"), HasSubstr("huge"),
                    HasSubstr("stream copy"), HasSubstr("In all it needs 1106504 bytes"), HasSubstr("at least 5 IPUs"),
                    HasSubstr("smaller batches"), HasSubstr("float16")));
}

TEST(Refusal, GivesNoAdviceThatCannotHelp) {
  const Program program = streamed({}, [](Builder& main, const Values&) {
    const TensorType type{DType::Float16, {1 << 18}};
    return Values{main.read(main.program().add(Variable{"table", type, Tensor::scalar(type.dtype, 0)}))};
  });
  EXPECT_THAT(refusalOf(program, chipOf(4, 64_KiB)),
              AllOf(HasSubstr("524288 for variables"), HasSubstr("over at least 3 IPUs"), Not(HasSubstr("batches")),
                    Not(HasSubstr("float16"))));
}

TEST(Refusal, OfAnIoTileAsksForMoreOfThem) {
  const Program program = streamed({}, [](Builder& main, const Values&) {
    main.context.tileSet = TileSet::Io;
    main.load(main.program().add(Stream{"x", {DType::UInt8, {300'000}}}));
    return Values{};
  });
  EXPECT_THAT(refusalOf(program, chipOf(16, 64_KiB), {.ioTiles = 2}), HasSubstr("at least 5 of them, not 2"));
}

}  // namespace
}  // namespace tilestep::test
