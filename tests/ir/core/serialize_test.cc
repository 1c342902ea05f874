#include "ir/core/serialize.h"

#include <gmock/gmock.h>

#include <fstream>
#include <sstream>

#include "ir/core/emit.h"
#include "ir/core/printer.h"
#include "ir/ops/registry.h"
#include "tests/support/tensors.h"

namespace tilestep::test {
namespace {

/// Uses every field of format 1. program_format1.bin holds it as format 1 was first written, and is never rewritten.
Program sample() {
  Program program{.replicas = 2, .operators = ops::registered()};
  const TensorType pair{DType::Float32, {2}};
  Builder main(program, program.addGraph("main"));
  program.entries["main"] = main.graphId();
  main.context = {1, TileSet::Io, 3, Phase::Backward, {"Type", "name", "scope", "model.py", 12}};
  const Value x = main.load(program.add(Stream{"x", pair, Direction::ToDevice, 3})).named("x");
  const GraphId body = main.subgraph("body", {pair}, [](Builder& inner, const Values& in) {
    return inner.composite("Clip", 13, {in[0], {}, inner.scalar(DType::Float32, 1)});
  });
  const Value w = main.read(program.add(Variable{"w", pair, floats({2}, {1, 2})}));
  const Value total = main.loop(body, 5, {x})[0] + w;
  main.store(program.add(RemoteBuffer{"spill", pair, 4}), main.scalar(DType::Int32, 1), total);
  main.store(program.add(Stream{"y", pair, Direction::ToHost}), allReduce(OpKind::Max, total, {2, 1}));
  return program;
}

/// With what format 2 added, as program_format2.bin holds it.
Program sampleWithLocations() {
  Program program = sample();
  program.add(
      Variable{"far", {DType::Float32, {2}}, floats({}, {0}), {RemoteBufferId{0}, 3, Shards{{3, 1}, {{1, 0}}}}});
  return program;
}

std::string sampleFile(const std::string& name) {
  std::stringstream bytes;
  bytes << std::ifstream(TILESTEP_TESTS_DIR "/ir/core/" + name, std::ios::binary).rdbuf();
  return bytes.str();
}

Program load(std::string_view bytes) { return deserializeProgram(bytes, ops::registered()); }

TEST(SavedPrograms, KeepAnnotations) {
  Program program = sample();
  program[program.entry("main")].ops[0].context.annotations = {Partials::Half, 0.25, Retention::Recompute, 3};
  EXPECT_TRUE(load(serialize(program)) == program);
}

TEST(SavedPrograms, ComeBackEqual) { EXPECT_TRUE(load(serialize(sampleWithLocations())) == sampleWithLocations()); }

TEST(SavedPrograms, OfEveryFormatOpenWhole) {
  EXPECT_TRUE(load(sampleFile("program_format1.bin")) == sample());
  EXPECT_TRUE(load(sampleFile("program_format2.bin")) == sampleWithLocations());
}

TEST(Locations, ArePrinted) {
  EXPECT_THAT(toText(sampleWithLocations()),
              testing::HasSubstr("'far': float32[2], a shard of [3,1] over [1,0], in entry 3 of buffer 0\n"));
}

TEST(Locations, ThatCannotBeAreRefused) {
  const auto expectRefused = [](const std::string& words, const std::function<void(Variable&)>& change) {
    Program program = sampleWithLocations();
    change(program.variables.back());
    EXPECT_THAT(errorOf([&] { load(serialize(program)); }), testing::HasSubstr(words));
  };
  expectRefused("remote buffer 1, which", [](Variable& far) { far.location.buffer = {1}; });
  expectRefused("offset 4 is out of range", [](Variable& far) { far.location.entry = 4; });
  expectRefused("'spill' holds float32[2]", [](Variable& far) { far.type.shape = {1, 2}; });
  expectRefused("not one of 2 shards of [5]", [](Variable& far) { far.location.shards = Shards{{5}, {{0, 1}}}; });
  expectRefused("each of the 2 replicas", [](Variable& far) { far.location.shards = Shards{{3}, {{0, 0}}}; });
  expectRefused("unequal sizes", [](Variable& far) { far.location.shards = Shards{{3}, {{}, {0, 1}}}; });
  expectRefused("but starts as float32[1]", [](Variable& far) { far.initial = floats({1}, {1}); });

  Program program = sampleWithLocations();
  Builder main(program, program.entry("main"));
  EXPECT_THAT(errorOf([&] { main.read(VariableId{1}); }), testing::HasSubstr("'far' is off the chip"));
}

TEST(SavedPrograms, ThatAreCutShortForeignOrNewerAreRefused) {
  const std::string whole = serialize(sample());
  for (std::size_t length = 0; length < whole.size(); ++length) {
    EXPECT_NE(errorOf([&] { load(whole.substr(0, length)); }), "") << length;
  }
  EXPECT_THAT(errorOf([] { load("PK\3\4"); }), testing::HasSubstr("not a saved Tilestep program"));
  // Field 2, the version, given again as 9.
  EXPECT_THAT(errorOf([&] { load(whole + "\x10\x09"); }), testing::HasSubstr("format version 9"));
}

}  // namespace
}  // namespace tilestep::test
