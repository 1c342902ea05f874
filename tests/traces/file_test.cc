#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <sstream>

#include "tests/traces/sample.h"
#include "traces/reader.h"
#include "traces/writer.h"

namespace tilestep::traces {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

class ProfileFile : public ::testing::Test {
 protected:
  void TearDown() override { fs::remove_all(folder); }

  std::string bytes() const {
    std::ostringstream text;
    text << std::ifstream(folder / "profile.pop", std::ios::binary).rdbuf();
    return text.str();
  }

  std::string bytesOfTwoRuns() const {
    ProfileWriter writer(sampleProgram(), {.folder = folder});
    play(writer, events, 120);
    play(writer, events, 130);
    return bytes();
  }

  static Profile parse(const std::string& bytes) {
    std::istringstream stream(bytes);
    return {stream, "some.pop"};
  }

  const fs::path folder = fs::path(::testing::TempDir()) / ("tilestep-profile-" + std::to_string(::getpid()));
  const std::vector<Event> events{onIo(CopyMid, 10, 50), onCompute(MatMul, 20, 120)};
};

TEST_F(ProfileFile, KeepsTheProgramAndItsRuns) {
  ProfileWriter writer(sampleProgram(), {.folder = folder});
  writer.nameNextRun("warm-up");
  play(writer, events, 120);
  const Profile profile(folder);
  const StaticProgram& program = profile.program();
  EXPECT_EQ(program.options.at("strategy"), "overlap-loops");
  EXPECT_EQ(program.operations[0].line, 12);
  EXPECT_EQ(program.operations[1].stage, -1);
  EXPECT_EQ(program.tables[0].values, (std::vector<std::int64_t>{100, 100, 40}));
  EXPECT_EQ(program.steps[CopyBegin].parts[0].cyclesByTile, -1);
  EXPECT_EQ(program.buffers[1].live, sampleProgram().buffers[1].live);
  EXPECT_EQ(program.memory[0].excludingGaps[0], 500);
  ASSERT_EQ(profile.runs().size(), 1);
  EXPECT_EQ(profile.runs()[0].name, "warm-up");
  EXPECT_EQ(profile.summary(0).overlapCycles, 30);
  EXPECT_EQ(profile.warning(), "");
}

TEST_F(ProfileFile, LeavesOutUploadsFailedRunsAndRunsPastTheLimit) {
  ProfileWriter writer(sampleProgram(), {.maxRuns = 2});
  writer.beginRun("load");
  writer.endRun(5);
  play(writer, events, 120);
  EXPECT_EQ(writer.read().runs().size(), 1);
  writer.beginRun("main");
  for (std::int64_t i = 0; i < 20'000; ++i) writer.record(onCompute(MatMul, i, i + 1));
  play(writer, events, 130);
  play(writer, events, 140);
  const Profile profile = writer.read();
  ASSERT_EQ(profile.runs().size(), 2);
  EXPECT_EQ(profile.runs()[1].cycles, 130);
  EXPECT_EQ(profile.runs()[1].eventCount, 2);
}

TEST_F(ProfileFile, AFailedFirstRunKeepsTheEarlierProfile) {
  const std::string earlier = bytesOfTwoRuns();
  ProfileWriter(sampleProgram(), {.folder = folder}).beginRun("main");
  EXPECT_EQ(bytes(), earlier);
  EXPECT_EQ(std::distance(fs::directory_iterator(folder), fs::directory_iterator()), 1);
}

TEST_F(ProfileFile, AWriterReadsItsOwnRunsAfterItsFileIsReplaced) {
  ProfileWriter writer(sampleProgram(), {.folder = folder});
  play(writer, events, 999);
  bytesOfTwoRuns();
  EXPECT_EQ(writer.read().runs().back().cycles, 999);
}

TEST_F(ProfileFile, EveryPrefixIsRefusedByNameOrReadToItsLastWholeRun) {
  const std::string whole = bytesOfTwoRuns();
  int silent = 0;
  for (std::size_t length = 0; length < whole.size(); ++length) {
    try {
      const Profile profile = parse(whole.substr(0, length));
      EXPECT_LT(profile.runs().size(), 2);
      silent += profile.warning().empty() ? 1 : 0;
    } catch (const ProfileError& error) {
      EXPECT_THAT(error.what(), HasSubstr("some.pop"));
    }
  }
  EXPECT_EQ(silent, 2);  // The cuts just after the program and just after the first run.
}

TEST_F(ProfileFile, ADamagedByteIsRefusedOrLeavesAProfileThatCanBeAnalysed) {
  const std::string whole = bytesOfTwoRuns();
  int refused = 0;
  for (std::size_t position = 0; position < whole.size(); ++position) {
    for (const int flip : {0x01, 0x10, 0x80}) {
      std::string damaged = whole;
      damaged[position] = static_cast<char>(damaged[position] ^ flip);
      try {
        const Profile profile = parse(damaged);
        for (std::size_t run = 0; run < profile.runs().size(); ++run) EXPECT_GE(profile.summary(run).breakdown.wait, 0);
      } catch (const ProfileError&) {
        ++refused;
      }
    }
  }
  EXPECT_GT(refused, 0);
}

TEST_F(ProfileFile, SaysWhatIsWrong) {
  const auto expectRefusal = [](const std::string& bytes, const char* words) {
    EXPECT_THAT([&] { parse(bytes); }, ThrowsMessage<ProfileError>(HasSubstr(words)));
  };
  expectRefusal("SQLite format 3", "Poplar's own profiles");
  expectRefusal("TILESTEP\x02\x08\x07", "format version 7");

  StaticProgram program = sampleProgram();
  program.steps[Main].children.push_back(Main);
  ProfileWriter(program, {.folder = folder}).publish();
  expectRefusal(bytes(), "nesting of steps");

  ProfileWriter writer(sampleProgram(), {.folder = folder});
  play(writer, {onCompute(99, 0, 1)}, 1);
  expectRefusal(bytes(), "an event's step");
}

TEST_F(ProfileFile, SkipsRecordsOfLaterReleases) {
  const Profile profile = parse(bytesOfTwoRuns() + "\x02\x78\x01");  // Field 15.
  EXPECT_EQ(profile.runs().size(), 2);
  EXPECT_EQ(profile.warning(), "");
}

}  // namespace
}  // namespace tilestep::traces
