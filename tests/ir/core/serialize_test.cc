#include "ir/core/serialize.h"

#include <gmock/gmock.h>

#include <fstream>
#include <sstream>

#include "ir/core/emit.h"
#include "ir/ops/registry.h"
#include "tests/support/tensors.h"

namespace tilestep::test {
namespace {

/// Uses every field of the format. program_format1.bin holds it as format 1 was first written, and is never rewritten.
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

Program load(std::string_view bytes) { return deserializeProgram(bytes, ops::registered()); }

TEST(SavedPrograms, KeepAnnotations) {
  Program program = sample();
  program[program.entry("main")].ops[0].context.annotations = {Partials::Half, 0.25, Retention::Recompute, 3};
  EXPECT_TRUE(load(serialize(program)) == program);
}

TEST(SavedPrograms, ComeBackEqual) { EXPECT_TRUE(load(serialize(sample())) == sample()); }

TEST(SavedPrograms, OfFormatOneOpenWhole) {
  std::stringstream bytes;
  bytes << std::ifstream(TILESTEP_TESTS_DIR "/ir/core/program_format1.bin", std::ios::binary).rdbuf();
  EXPECT_TRUE(load(bytes.str()) == sample());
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
