#include "emu/target/target.h"

#include <gmock/gmock.h>

#include "ir/base/error.h"
#include "tests/support/tensors.h"

namespace tilestep::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

std::string errorReading(std::string_view text) {
  return errorOf([&] { emu::parseTarget(text, "mine.toml"); });
}

TEST(Target, PresetsHaveTheirPublishedPeaks) {
  const auto teraflops = [](const std::string& name) {
    const emu::Target target = emu::loadTarget(name);
    return 2e-12 * target.clockHz * static_cast<double>(target.tile.count * target.amp.float16MacsPerCycle);
  };
  EXPECT_NEAR(teraflops("mk1"), 124.5, 0.1);
  EXPECT_NEAR(teraflops("mk2"), 250, 1);
  EXPECT_NEAR(teraflops("bow"), 350, 2);
  EXPECT_NEAR(teraflops("c600"), 280, 3);
}

TEST(Target, EveryPresetSurvivesBeingWrittenOut) {
  for (const std::string& name : emu::presetNames()) {
    const std::string text = emu::toToml(emu::loadTarget(name));
    EXPECT_EQ(emu::toToml(emu::parseTarget(text, "copy")), text);
  }
}

TEST(Target, ReadsFilesAsWindowsSavesThem) {
  const emu::Target target = emu::parseTarget(
      "\xef\xbb\xbf"
      "base = 'mk1'\r\n[tile]\r\ncount = 7",
      "mine.toml");
  EXPECT_EQ(target.name, "mine");
  EXPECT_EQ(target.tile.count, 7);
  EXPECT_EQ(target.tile.memoryBytes, 256_KiB);
}

TEST(Target, OpensAFileOfFormatOne) {
  const emu::Target target = emu::loadTarget(TILESTEP_TESTS_DIR "/emu/target_format1.toml");
  EXPECT_EQ(target.name, "sample");
  EXPECT_EQ(target.tile.count, 96);
  EXPECT_EQ(target.ipuLink.hopCycles, 213_cycles);
  EXPECT_EQ(target.amp.float8MacsPerCycle, 0);
  EXPECT_EQ(target.sync.cyclesPerRow, 0_cycles);
  EXPECT_EQ(target.remoteMemory.bytesPerSecond, target.hostLink.bytesPerSecond);
  EXPECT_EQ(target.remoteMemory.ipus, target.hostLink.ipus);
}

TEST(Target, OpensAFileOfFormatTwo) {
  const emu::Target target = emu::loadTarget(TILESTEP_TESTS_DIR "/emu/target_format2.toml");
  EXPECT_EQ(target.amp.float8MacsPerCycle, 256);
  EXPECT_EQ(target.sync.cyclesPerRow, 5_cycles);
  EXPECT_EQ(target.remoteMemory.ipus, 4);
  EXPECT_EQ(target.ipuLink.topology, R"([[0, 1], [1, "hub", 1000000000], [2, "hub", 2000000000, 50]])");
}

TEST(Target, FaultsNameTheFileLineAndKey) {
  EXPECT_THAT(errorReading("base = 'mk2'\n\nclok_hz = 1e9"), AllOf(HasSubstr("mine.toml:3"), HasSubstr("'clock_hz'")));
  EXPECT_THAT(errorReading("base = 'mk2'\ntile.count = 1.5"), HasSubstr("tile.count must be a whole number"));
  EXPECT_THAT(errorReading("base = 'mk2'\nclock_hz = nan"), HasSubstr("clock_hz must be"));
  EXPECT_THAT(errorReading("clock_hz = 1e9"), HasSubstr("tile.count is missing"));
  EXPECT_THAT(errorReading("format = 3"), HasSubstr("upgrade"));
  EXPECT_THAT(errorReading("format = 0"), HasSubstr("from 1 to 2"));
  EXPECT_THAT(errorReading("clock_hz = "), HasSubstr("mine.toml:1"));
}

TEST(Target, TakesOtherScriptsOnlyInStringsAndComments) {
  EXPECT_EQ(emu::parseTarget("base = 'mk2'  # é\nname = \"ç\\\"é\"", "mine.toml").name, "ç\"é");
  EXPECT_THAT(errorReading("base = 'mk2'\nclock_hz = 1e9 µ"),
              HasSubstr("mine.toml:2: has a character that is not ASCII"));
  EXPECT_THAT(errorReading("base = “mk2”"), HasSubstr("curly quote"));
  EXPECT_THAT(errorReading("\xff\xfe#"), HasSubstr("UTF-16"));
}

TEST(Target, SetTakesANumberInRange) {
  emu::Target target = emu::loadTarget("mk2");
  emu::setKey(target, "tile.memory_bytes", "1e5");
  EXPECT_EQ(target.tile.memoryBytes, 100'000_bytes);
  EXPECT_THAT(errorOf([&] { emu::setKey(target, "exchange.bytes_per_cycle", "0"); }), HasSubstr("from 1 to"));
  EXPECT_THAT(errorOf([&] { emu::setKey(target, "clock_hz", "1.3GHz"); }), HasSubstr("'1.3GHz'"));
}

TEST(Target, ATableWithoutANameIsRefused) { EXPECT_THROW(emu::parseTarget("[# tile]\n", "target.toml"), Error); }

}  // namespace
}  // namespace tilestep::test
