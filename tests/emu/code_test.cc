// Every expected figure is worked out by hand from the table of code in docs/machine.md.

#include "tests/emu/harness.h"

namespace tilestep::test {
namespace {

using traces::BufferKind;

std::int64_t bytesOn(const emu::Emulator& emulator, BufferKind kind, std::int64_t tile = 0) {
  Bytes bytes;
  for (const emu::CodeSegment& segment : emulator.deviceProgram().code) {
    if (segment.kind == kind) bytes += segment.byTile[tile];
  }
  return bytes.count();
}

const TensorType oneKiB{DType::Float32, {256}};

Program negating() {
  return streamed({oneKiB}, [](Builder&, const Values& in) { return Values{-in[0]}; });
}

TEST(Code, OfOneVertexBetweenTwoStreamCopies) {
  const emu::Emulator emulator(negating(), mk2With(1));
  EXPECT_EQ(bytesOn(emulator, BufferKind::Stack), 6 * 528);
  EXPECT_EQ(bytesOn(emulator, BufferKind::VertexCode), 258);
  EXPECT_EQ(bytesOn(emulator, BufferKind::VertexState), 3 * 4);
  EXPECT_EQ(bytesOn(emulator, BufferKind::ControlCode), 700 + 16 + 2 * 12);
  // One packet comes in, and four go out.
  EXPECT_EQ(bytesOn(emulator, BufferKind::HostExchangeCode), 2 * 32 + 5 * 8);
  EXPECT_EQ(emulator.staticProgram().memory[0].includingGaps[0], 3168 + 258 + 12 + 740 + 104 + 1024);
}

TEST(Code, ATileWithoutWorkOnlyPassesTheBarriers) {
  // A block has at least 128 bytes, so eight tiles hold them all.
  const emu::Emulator emulator(negating(), mk2With(9));
  EXPECT_EQ(emulator.staticProgram().memory[0].includingGaps[8], 3168 + 700 + 2 * 12);
}

TEST(Code, TheTargetsReserveIsTheLeastThatItTakes) {
  emu::Target target = mk2With(1);
  target.tile.reservedBytes = 16_KiB;
  EXPECT_EQ(emu::Emulator(negating(), target).staticProgram().memory[0].excludingGaps[0], 16384 + 1024);
  target.tile.reservedBytes = 4_KiB;
  EXPECT_EQ(bytesOn(emu::Emulator(negating(), target), BufferKind::Reserved), 0);
}

/// Each layer adds the two halves of a vector that lies on two tiles to each other: one message each way.
Program layers(std::int64_t count) {
  return streamed({{DType::Float32, {2, 256}}}, [&](Builder&, const Values& in) {
    Value x = in[0];
    for (std::int64_t layer = 0; layer < count; ++layer) {
      x = x + concat({sliceAxis(x, 0, 1, 1), sliceAxis(x, 0, 0, 1)}, 0);
    }
    return Values{x};
  });
}

TEST(Code, RepeatedLayersShareItUnlessOutliningIsOff) {
  const emu::Emulator shared(layers(10), mk2With(2)), apart(layers(10), mk2With(2), {.outlining = false});
  EXPECT_EQ(bytesOn(shared, BufferKind::ExchangeCode), 2 * 4);
  EXPECT_EQ(bytesOn(apart, BufferKind::ExchangeCode), 10 * 2 * 4);
  EXPECT_EQ(bytesOn(shared, BufferKind::VertexState), 4 * 4);
  EXPECT_EQ(bytesOn(apart, BufferKind::VertexState), 10 * 4 * 4);
  EXPECT_EQ(bytesOn(apart, BufferKind::ControlCode), 700 + 2 * 12 + 10 * (12 + 16));
  EXPECT_EQ(bytesOn(apart, BufferKind::VertexCode), 258);
}

TEST(Code, ATimingOnlyRunCountsTheSame) {
  const emu::Emulator full(layers(3), mk2With(5)), timed(layers(3), mk2With(5), {.timingOnly = true});
  EXPECT_EQ(full.staticProgram().memory[0].includingGaps, timed.staticProgram().memory[0].includingGaps);
}

}  // namespace
}  // namespace tilestep::test
